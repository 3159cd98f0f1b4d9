"""Commands that run a deployment: serve, token, status and redis."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from phrasebar.cli import options as shared
from phrasebar.cli.output import in_words, show, when
from phrasebar.errors import ConfigError
from phrasebar.server.config import Config
from phrasebar.store.names import DEFAULT_MODEL

WriterKeyFile = Annotated[
    Path | None, Option(help="Keys of 32 or more characters that sign writer tokens, newest first.")
]

app = Typer()


@app.command()
def serve(
    model: Annotated[
        list[Path],
        Option(metavar="[NAME=]FILE", help="Repeatable. The one without a name is the default."),
    ],
    redis: shared.Redis = shared.REDIS,
    neural: shared.Neural = None,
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
    from phrasebar.server import supervisor

    settings["workers"] = workers or os.process_cpu_count() or 1
    models: dict[str, Path] = {}
    for name, file in map(shared.split_model, settings.pop("model")):
        if name in models:
            raise ConfigError(
                f"{models[name]} and {file} would both be the model named {name}: "
                "give each a name of its own, as in --model NAME=FILE"
            )
        models[name] = file
    supervisor.serve(Config(models, **settings))


@app.command()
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
    from phrasebar.server.security import writer_tokens
    from phrasebar.server.security.keys import read_secrets

    key = read_secrets(writer_key_file, writer_tokens.SHORTEST_KEY)[0]
    print(writer_tokens.mint(key, writer_id, shared.parse_duration(lifetime), writer_rate))


@app.command()
def status(
    model: shared.ModelName = DEFAULT_MODEL,
    redis: shared.Redis = shared.REDIS,
    as_json: shared.Json = False,
) -> None:
    """List the models, and show one's policies, backlog, last runs, acceptance and gain.

    Acceptance is that of the logged words of this hour and the last. The comparison with the
    baseline is as of the last training run.

    Example: phrasebar status
    """
    from phrasebar.cli.commands.policy import summary
    from phrasebar.store import events, models, registry_io
    from phrasebar.store.connection import Store
    from phrasebar.store.status import read_jobs, read_tallies

    store = Store(redis).of(model)
    listed = {"models": (known := models.known(store))}
    if model == DEFAULT_MODEL and model not in known:
        show(listed, as_json)
        return
    models.require(store)
    runs = read_jobs(store)
    figures = runs["comparison"].figures if "comparison" in runs else {}
    jobs = {
        name: dict(job) if as_json else f"{when(job.finished_at)}  {job.decision}  {job.reason}"
        for name, job in sorted(runs.items())
        if name != "comparison"
    }
    acceptance = {
        version: {
            "bars": bars,
            "acceptance_rate": (count["bars_accepted"] - count["bars_undone"]) / bars,
            "words_per_bar": (count["words_accepted"] - count["words_undone"]) / bars,
            "outcomes_per_ticket": bars / count["tickets"] if count["tickets"] else None,
        }
        for version, count in read_tallies(store).items()
        if (bars := count["bars_shown"])
    }
    overview = {"backlog": events.backlog(store), "last_runs": jobs, "acceptance": acceptance}
    overview["comparison"] = figures if as_json else in_words(figures)
    show(listed | {"model": model} | summary(registry_io.read_registry(store)) | overview, as_json)


@app.command()
def redis(
    folder: Annotated[Path, Argument(help="Where it keeps its data.")],
    redis_port: Annotated[int, Option(min=1, max=65535, help="On 127.0.0.1.")] = 6379,
) -> None:
    """Run a local, durable Redis, for machines that have none.

    Example: phrasebar redis redis-data
    """
    from phrasebar.cli.local.processes import redis_command

    command = redis_command(folder, redis_port)
    os.execv(command[0], command)
