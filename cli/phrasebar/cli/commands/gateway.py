"""The command that lets browsers reach a server."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from phrasebar.cli import options as shared
from phrasebar.gateway.config import Config

app = Typer()


@app.command()
def gateway(
    writer_key_file: Annotated[Path, Option(help="As the servers have it.")],
    origin: Annotated[
        list[str] | None, Option(metavar="URL", help="A site whose pages may connect. Repeatable.")
    ] = None,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="For WebSocket.")] = Config.listen,
    metrics: Annotated[str, Option(metavar="HOST:PORT", help="For Prometheus.")] = Config.metrics,
    tls_cert: Annotated[Path | None, Option(help="The gateway's PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Allow a public address without TLS.")
    ] = False,
    writer_rate: Annotated[
        float, Option(min=0, help="Frames a second per writer; 0 for no limit.")
    ] = Config.writer_rate,
    max_connections: Annotated[int, Option(min=1, help="Open sockets.")] = Config.max_connections,
    server: shared.Server = shared.SERVER,
    tls: shared.Tls = False,
    server_ca: shared.ServerCa = None,
    client_cert: shared.ClientCert = None,
) -> None:
    """Bridge WebSocket to a server's gRPC, for browsers with writer tokens, until SIGTERM.

    Example: phrasebar gateway --writer-key-file writer-keys --origin https://app.example.com
    """
    from phrasebar.gateway.process import run_gateway

    config = Config(
        writer_key_file,
        origins=origin or (),
        listen=listen,
        metrics=metrics,
        tls_cert=tls_cert,
        tls_key=tls_key,
        insecure=insecure,
        writer_rate=writer_rate,
        max_connections=max_connections,
    )
    with shared.client_settings(None, tls, server_ca, client_cert) as settings:
        run_gateway(config, server, **settings)
