"""The gateway's settings, and the checks that keep their defaults safe."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phrasebar.errors import ConfigError
from phrasebar.server.config import Config as ServerConfig
from phrasebar.server.config import check_tls_pair, is_loopback, split_address

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?")
_USUAL_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


@dataclass(frozen=True)
class Config:
    writer_key_file: Path
    origins: Sequence[str] = ()
    listen: str = "127.0.0.1:8090"
    metrics: str = "127.0.0.1:9465"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    insecure: bool = False
    writer_rate: float = ServerConfig.writer_rate
    max_connections: int = ServerConfig.max_streams

    def __post_init__(self) -> None:
        split_address(self.metrics)
        check_tls_pair(self.tls_cert, self.tls_key)
        if not (is_loopback(split_address(self.listen)[0]) or self.tls_cert or self.insecure):
            raise ConfigError(
                f"{self.listen} is public: give --tls-cert and --tls-key, "
                "or pass --insecure if something in front provides TLS"
            )


def as_origin(site: str) -> str:
    """As a browser would send it."""
    origin = _USUAL_PORT.sub(r"\1\2", site.lower().removesuffix("/"))
    if not _ORIGIN.fullmatch(origin):
        raise ConfigError(f"{site!r} is not an origin such as https://app.example.com")
    return origin
