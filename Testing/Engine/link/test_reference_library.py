"""Both directions against the C++ library. Its programs run as clients, since its servers listen on every interface."""

import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from MotionModelsLib.link.connection import Link
from MotionModelsLib.link.endpoint import Endpoint
from MotionModelsLib.link.images import decode_slice, encode_image
from MotionModelsLib.link.results import ResultSender
from MotionModelsLib.link.wire import pack

HEADERS = Path("/usr/include/openigtlink")
EXAMPLES = Path("/usr/share/doc/openigtlink-examples/examples")
ANY_PORT = Endpoint("127.0.0.1", 0, listen=True)

pytestmark = pytest.mark.skipif(
    not (HEADERS.is_dir() and EXAMPLES.is_dir() and shutil.which("g++")),
    reason="needs g++ and Debian's libopenigtlink-dev and openigtlink-examples",
)


@pytest.fixture
def start(tmp_path):
    """Compiles a program and starts it."""
    processes = []

    def run(source, *arguments):
        program = tmp_path / source.stem
        subprocess.run(["g++", "-w", f"-I{HEADERS}", source, "-lOpenIGTLink", "-o", program], check=True)
        command = [program, *map(str, arguments)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        return processes[-1]

    yield run
    for process in processes:
        with process:
            process.kill()


def test_we_read_its_images_pixel_for_pixel(start, collect):
    with Link(ANY_PORT, ["IMAGE"]) as link:
        start(EXAMPLES / "Imager/ImagerClient.cxx", "127.0.0.1", link.port, 50, EXAMPLES / "Imager/img")
        messages = collect(link, 5)[:5]
    for number, message in enumerate(messages, 1):
        image = decode_slice(message.content)
        assert image.array.tobytes() == (EXAMPLES / f"Imager/img/igtlTestImage{number}.raw").read_bytes()[: 256 * 256]
        np.testing.assert_allclose(image.grid.spacing, [1, 1, 5], atol=1e-5)


def test_it_reads_our_images_with_their_geometry_and_time(start, collect, oblique):
    with Link(ANY_PORT) as link:
        process = start(Path(__file__).with_name("describe_image.cxx"), link.port)
        collect(link, lambda: link.connected)
        link.send(pack("IMAGE", "Slice", 100.7, encode_image(oblique)))
        output = process.communicate(timeout=30)[0]
    assert process.returncode == 0
    stamp, size, spacing, matrix, pixels = (np.array(line.split(), float) for line in output.splitlines())
    assert (stamp[0], tuple(size)) == (pytest.approx(100.7), (5, 7, 1))
    np.testing.assert_allclose(spacing, [1.5, 2.5, 7], atol=1e-5)
    middle = oblique.grid.points()[0, 3, 2]
    np.testing.assert_allclose(matrix.reshape(3, 4), np.column_stack([oblique.grid.directions, middle]), atol=1e-4)
    np.testing.assert_array_equal(pixels, oblique.array.ravel())


def test_it_reads_our_transform_gate_and_status(start):
    with ResultSender(ANY_PORT, ["tumour"]) as sender:
        process = start(EXAMPLES / "Receiver/ReceiveClient.cxx", "127.0.0.1", sender.port)
        deadline = time.monotonic() + 30
        while not sender.connected and time.monotonic() < deadline:
            time.sleep(0.01)
        sender.send("ok", np.array([[1.5, -2, 30]]), gate_open=True, frame=7)
    printed = " ".join(process.communicate(timeout=30)[0].split())
    assert "1, 0, 0, 1.5 0, 1, 0, -2 0, 0, 1, 30 0, 0, 0, 1" in printed
    assert "String: open" in printed
    assert "Code : 1 SubCode : 7 Error Name: ok Status : ok" in printed
    assert "Code : 19" in printed
