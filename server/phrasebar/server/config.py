"""The server's settings, and the checks that keep their defaults safe."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from phrasebar.errors import ConfigError


@dataclass(frozen=True)
class Config:
    models: Mapping[str, Path]  # by name
    redis: str
    neural: str | None = None
    listen: str = "127.0.0.1:50051"
    metrics: str = "127.0.0.1:9464"
    health: str | None = None  # a second port without TLS, for probes that cannot speak it
    workers: int = 1
    key_file: Path | None = None
    token_file: Path | None = None
    writer_key_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    insecure: bool = False
    log_share: float = 0.05
    ticket_hours: float = 24.0
    writer_rate: float = 100.0
    max_streams: int = 10_000
    seed: int | None = None

    def __post_init__(self) -> None:
        for address in filter(None, (self.metrics, self.health)):
            split_address(address)
        check_tls_pair(self.tls_cert, self.tls_key)
        if self.client_ca and not self.tls_cert:
            raise ConfigError("--client-ca needs --tls-cert and --tls-key")
        if is_loopback(split_address(self.listen)[0]):
            return
        authenticates = self.writer_key_file or self.token_file or self.client_ca
        if not (self.insecure or (self.tls_cert and authenticates)):
            raise ConfigError(
                f"{self.listen} is public: give --tls-cert with --writer-key-file, --token-file "
                "or --client-ca, or pass --insecure if something in front provides them"
            )
        if not self.key_file:
            raise ConfigError(f"{self.listen} is public: give a --key-file that all replicas share")


def check_tls_pair(cert: Path | None, key: Path | None) -> None:
    if bool(cert) != bool(key):
        raise ConfigError("--tls-cert and --tls-key go together")


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise ConfigError(f"{address!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
