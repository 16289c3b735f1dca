import socket
import time

import pytest

from MotionModelsLib.errors import InputError
from MotionModelsLib.link.connection import MAX_PEERS, Link, loopback_pair
from MotionModelsLib.link.endpoint import Endpoint
from MotionModelsLib.link.wire import Decoder, pack

ANY_PORT = Endpoint("127.0.0.1", 0, listen=True)


def text(content):
    return pack("STRING", "a", 0, content)


@pytest.mark.parametrize(
    ("written", "host"), [("18944", "127.0.0.1"), ("scanner:18944", "scanner"), ("[::1]:18944", "::1")]
)
def test_a_port_alone_means_loopback(written, host):
    assert Endpoint.parse(written, listen=True) == Endpoint(host, 18944, True)


@pytest.mark.parametrize("written", ["", "scanner", "scanner:", ":18944", "scanner:-1", "scanner:70000", "scanner:0"])
def test_bad_addresses_are_refused(written):
    with pytest.raises(InputError):
        Endpoint.parse(written, listen=False)


def test_a_port_in_use_is_named_and_a_closed_one_is_free_at_once(dial, collect):
    with Link(ANY_PORT) as link:
        endpoint = Endpoint("127.0.0.1", link.port, listen=True)
        dial(link.port)
        collect(link, lambda: link.connected)
        with pytest.raises(InputError, match=f"cannot listen on 127.0.0.1:{link.port}"):
            Link(endpoint)
    with Link(endpoint) as again:
        assert again.port == endpoint.port


def test_a_client_waits_for_its_server_and_starts_clean_after_a_cut_message(collect):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        with Link(Endpoint("127.0.0.1", server.getsockname()[1]), ["STRING"]) as link:
            for _ in range(3):
                assert link.poll(0.01) == []
            assert not link.connected
            server.listen()
            for content in (b"first", b"second"):
                collect(link, lambda: link.connected)
                with server.accept()[0] as peer:
                    peer.sendall(text(content) + text(b"cut short")[:-3])
                whole, cut = collect(link, 2)
                assert whole.content == content
                assert "middle of a message" in str(cut)


def test_a_client_without_a_server_does_not_spin():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with Link(Endpoint("127.0.0.1", silent.getsockname()[1])) as link:
            polls, end = 0, time.monotonic() + 0.3
            while time.monotonic() < end:
                link.poll(0.05)
                polls += 1
    assert polls < 20


def test_probes_garbage_and_dead_connections_do_not_shut_the_scanner_out(dial, collect):
    with Link(ANY_PORT, ["STRING"]) as link:
        idle = [dial(link.port) for _ in range(MAX_PEERS)]
        scanner = dial(link.port)
        scanner.sendall(text(b"one"))
        assert collect(link, 1)[0].content == b"one"
        assert idle[0].recv(1) == b""
        dial(link.port).close()
        dial(link.port).sendall(b"POST / HTTP/1.1\r\n" * 9)
        assert "not OpenIGTLink" in str(collect(link, 1)[0])
        scanner.sendall(text(b"two"))
        assert collect(link, 1)[0].content == b"two"


def test_a_peer_that_does_not_read_misses_messages_but_gets_whole_ones_and_the_newest():
    near, far = loopback_pair()
    with Link(near) as link, far:
        for number in range(400):
            link.send(pack("STRING", str(number), 0, bytes(100_000)))
        decoder, numbers = Decoder(["STRING"]), []
        far.settimeout(30)
        while 399 not in numbers:
            link.poll(0)
            numbers += [int(message.device) for message in decoder.feed(far.recv(1 << 20))]
    assert numbers == sorted(numbers)
    assert len(numbers) < 200
