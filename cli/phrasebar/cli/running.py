"""Commands that run a deployment: serve, archive, erase, status, redis and bench."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phrasebar.cli import options as shared
from phrasebar.cli.output import show, when
from phrasebar.errors import ConfigError
from phrasebar.server.config import Config

_FOLLOW_SECONDS = 5.0
WriterKeyFile = Annotated[
    Path | None, Option(help="Keys of 32 or more characters that sign writer tokens, newest first.")
]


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
    writer_key_file: WriterKeyFile = None,
    token_file: Annotated[
        Path | None, Option(help="API tokens for trusted back ends, one per line.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="The server's PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    client_ca: Annotated[
        Path | None, Option(help="Require client certificates from this authority.")
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Allow a public address without TLS and authentication.")
    ] = False,
    log_share: Annotated[
        float, Option(min=0, max=1, help="The share of words whose bars get a ticket.")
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
    seed: Annotated[int | None, Option(min=0, help="Makes draws repeatable, for tests.")] = None,
) -> None:
    """Serve suggestions over gRPC until SIGTERM.

    Example: phrasebar serve --model my.model --workers 0
    """
    settings = locals().copy()
    from phrasebar.server import serving

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings["workers"] = workers or cores or 1
    serving.serve(Config(**settings))


def token(
    writer_id: Annotated[str, Argument(help="The writer whom the token stands for.")],
    writer_key_file: Annotated[Path, Option(help="As the servers have it.")],
    lifetime: Annotated[str, Option(metavar="DURATION", help="How long it is good for.")] = "1h",
    writer_rate: Annotated[
        float | None, Option(min=0.001, help="Requests a second. Default: the server's limit.")
    ] = None,
) -> None:
    """Print a writer token, with which a device can act as this writer and no other.

    Example: phrasebar token user-17 --writer-key-file writer-keys
    """
    from phrasebar.server import writer_tokens
    from phrasebar.server.keys import read_secrets

    key = read_secrets(writer_key_file, writer_tokens.SHORTEST_KEY)[0]
    print(writer_tokens.mint(key, writer_id, shared.parse_duration(lifetime), writer_rate))


def archive(
    archive: shared.ArchiveFolder,
    redis: shared.Redis = shared.REDIS,
    follow: Annotated[bool, Option("--follow", help="Keep going until SIGTERM.")] = False,
    retention_days: Annotated[
        int | None, Option(min=1, help="Remembered by the archive. At first, 30.")
    ] = None,
    take_over: Annotated[
        bool,
        Option("--take-over", help="Become this Redis's archive, in place of one that is gone."),
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """Move events from Redis to the Parquet archive.

    Example: phrasebar archive --archive archive --follow
    """
    from phrasebar.cli.repeating import repeat
    from phrasebar.store.connection import Store
    from phrasebar.trainer.archive import Archive

    store, folder = Store(redis), Archive(archive)
    if take_over:
        folder.open(store, retention_days, take_over)
    if follow:
        repeat(lambda: folder.sync(store, retention_days), _FOLLOW_SECONDS)
    else:
        drained = folder.sync(store, retention_days)._asdict()
        damaged = [str(path) for path in folder.verify()]
        show(drained | ({"damaged": damaged} if damaged else {}), as_json)


def erase(
    writer_id: Annotated[str, Argument(help="As the client or its writer token gives it.")],
    archive: shared.ArchiveFolder,
    redis: shared.Redis = shared.REDIS,
    key_file: shared.KeyFile = None,
    as_json: shared.Json = False,
) -> None:
    """Erase one writer's events from Redis and the archive. Give the servers' key file.

    Example: phrasebar erase 3f9c0a --archive archive --key-file keys
    """
    from phrasebar.server.keys import Keyring, local_key_file, read_secrets
    from phrasebar.store.connection import Store
    from phrasebar.trainer import erasure
    from phrasebar.trainer.archive import Archive

    if not (key_file or local_key_file().exists()):
        raise ConfigError("there is no local key, so it wrote nothing here: give --key-file")
    if not writer_id:
        raise ConfigError("the writer id is empty")
    hashes = Keyring(read_secrets(key_file or local_key_file())).all_hashes(writer_id)
    show({"erased": erasure.erase(Archive.existing(archive), Store(redis), hashes)}, as_json)


def status(redis: shared.Redis = shared.REDIS, as_json: shared.Json = False) -> None:
    """The live policy, the backlog, the last runs, and acceptance in this hour and the last.

    Acceptance is that of the logged sample of words.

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
    "token": token,
    "archive": archive,
    "erase": erase,
    "status": status,
    "redis": redis,
    "bench": bench,
}
