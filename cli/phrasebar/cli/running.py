"""Commands that run a deployment: serve, archive, erase, status, redis and bench."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phrasebar.cli import options as shared
from phrasebar.cli.output import show, when
from phrasebar.server.config import Config

_FOLLOW_SECONDS = 2.0


def serve(
    model: shared.Model,
    redis: shared.Redis = shared.REDIS,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="For gRPC.")] = shared.SERVER,
    metrics: Annotated[str, Option(metavar="HOST:PORT", help="For Prometheus.")] = Config.metrics,
    health: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="An extra port for gRPC health checks, without TLS."),
    ] = None,
    workers: Annotated[
        int, Option(min=0, help="Processes; 0 means one per core.")
    ] = Config.workers,
    key_file: shared.KeyFile = None,
    token_file: Annotated[Path | None, Option(help="API tokens, one per line.")] = None,
    tls_cert: Annotated[Path | None, Option(help="The server's PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    client_ca: Annotated[
        Path | None, Option(help="Require client certificates from this authority.")
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Allow a public address without TLS and authentication.")
    ] = False,
    log_share: Annotated[
        float, Option(min=0, max=1, help="The share of bars that get a ticket.")
    ] = Config.log_share,
    ticket_hours: Annotated[
        float, Option(min=0, help="How long a ticket can be reported.")
    ] = Config.ticket_hours,
    writer_rate: Annotated[
        float, Option(min=0, help="Requests a second per writer; 0 for no limit.")
    ] = Config.writer_rate,
    max_streams: Annotated[
        int, Option(min=1, help="Open streams per process.")
    ] = Config.max_streams,
) -> None:
    """Serve suggestions over gRPC until SIGTERM.

    Example: phrasebar serve --model my.model --workers 0
    """
    settings = locals().copy()
    from phrasebar.server import serving

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings["workers"] = workers or cores or 1
    serving.serve(Config(**settings))


def archive(
    archive: shared.ArchiveFolder,
    redis: shared.Redis = shared.REDIS,
    follow: Annotated[bool, Option("--follow", help="Keep going until SIGTERM.")] = False,
    retention_days: Annotated[
        int | None, Option(min=1, help="Remembered by the archive. At first, 30.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Move events from Redis to the Parquet archive.

    Example: phrasebar archive --archive archive --follow
    """
    from phrasebar.cli.repeating import repeat
    from phrasebar.store.connection import Store
    from phrasebar.trainer.archive import Archive

    store = Store(redis)
    if follow:
        repeat(lambda: Archive(archive).sync(store, retention_days), _FOLLOW_SECONDS)
    else:
        show(Archive(archive).sync(store, retention_days)._asdict(), as_json)


def erase(
    writer_id: Annotated[str, Argument(help="As the client sends it.")],
    archive: shared.ArchiveFolder,
    redis: shared.Redis = shared.REDIS,
    key_file: shared.KeyFile = None,
    as_json: shared.Json = False,
) -> None:
    """Erase one writer's events from Redis and the archive. Give the servers' key file.

    Example: phrasebar erase 3f9c0a --archive archive --key-file keys
    """
    from phrasebar.server.keys import Keyring
    from phrasebar.store.connection import Store
    from phrasebar.trainer.archive import Archive

    hashes = Keyring.load(key_file).all_hashes(writer_id)
    show({"erased": Archive.existing(archive).erase(Store(redis), hashes)}, as_json)


def status(redis: shared.Redis = shared.REDIS, as_json: shared.Json = False) -> None:
    """The live policy, the backlog, the last runs, and acceptance in this hour and the last.

    Example: phrasebar status
    """
    from phrasebar.cli.policies import summary
    from phrasebar.store import events, registry
    from phrasebar.store.connection import Store
    from phrasebar.store.status import read_jobs, read_tallies

    store = Store(redis)
    jobs = {
        name: job.model_dump()
        if as_json
        else f"{when(job.finished_at)}  {job.decision}  {job.reason}"
        for name, job in sorted(read_jobs(store).items())
    }
    acceptance = {
        version: {
            "bars": bars,
            "acceptance_rate": count["bars_accepted"] / bars,
            "words_per_bar": (count["words_accepted"] - count["words_undone"]) / bars,
            "outcomes_per_ticket": bars / count["tickets"] if count["tickets"] else None,
        }
        for version, count in read_tallies(store).items()
        if (bars := count["bars_shown"])
    }
    overview = {"backlog": events.backlog(store), "last_runs": jobs, "acceptance": acceptance}
    show(summary(registry.read_registry(store)) | overview, as_json)


def redis(
    folder: Annotated[Path, Argument(help="Where it keeps its data.")],
    redis_port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 6379,
) -> None:
    """Run a local, durable Redis, for machines that have none.

    Example: phrasebar redis redis-data
    """
    from phrasebar.cli.processes import redis_command

    command = redis_command(folder, redis_port)
    os.execv(command[0], command)


def bench(
    server: shared.Server = shared.SERVER,
    rate: Annotated[
        float, Option(min=1, help="Requests a second, whatever the server does.")
    ] = 500,
    seconds: Annotated[float, Option(min=0.1, max=3600, help="For how long.")] = 10,
    streams: Annotated[
        int, Option(min=0, help="Text fields to spread them over; 0 for unary calls.")
    ] = 50,
    text: Annotated[
        Path | None, Option(help="Text to type. Default: a few built-in sentences.")
    ] = None,
    token: shared.Token = None,
    tls: shared.Tls = False,
    server_ca: shared.ServerCa = None,
    client_cert: shared.ClientCert = None,
    as_json: shared.Json = False,
) -> None:
    """Put open-loop load on your own server. It reports no outcomes, so it teaches nothing.

    Example: phrasebar bench --rate 1000 --seconds 30
    """
    from phrasebar.cli import load

    with shared.client_settings(token, tls, server_ca, client_cert) as settings:
        show(load.run(server, load.keystrokes(text), rate, seconds, streams, **settings), as_json)


COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve,
    "archive": archive,
    "erase": erase,
    "status": status,
    "redis": redis,
    "bench": bench,
}
