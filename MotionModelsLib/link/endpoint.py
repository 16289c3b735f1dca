"""Where an OpenIGTLink connection is made."""

from dataclasses import dataclass
from typing import Self

from ..errors import InputError

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Endpoint:
    """A host and port to connect to or, with ``listen``, to listen on. Listening on port 0 takes any free port."""

    host: str
    port: int
    listen: bool = False

    def __post_init__(self) -> None:
        if not self.host.strip():
            raise InputError(f"{self}: the host is missing")
        if not (0 if self.listen else 1) <= self.port <= 65535:
            raise InputError(f"{self}: the port must be from 1 to 65535")

    @classmethod
    def parse(cls, text: str, *, listen: bool) -> Self:
        """Read ``HOST:PORT``, or ``PORT`` alone, which means this computer only. IPv6 hosts go in brackets."""
        host, colon, port = text.strip().rpartition(":")
        if not port.isdecimal():
            raise InputError(f"{text}: expected HOST:PORT or PORT, such as {LOOPBACK}:18944")
        return cls(host.strip("[]") if colon else LOOPBACK, int(port), listen)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
