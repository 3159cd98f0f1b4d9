"""Commands for stored events: archive, erase, and `log ...`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from phrasebar.cli import options as shared
from phrasebar.cli.output import show
from phrasebar.cli.schedule import repeat
from phrasebar.errors import ConfigError, PolicyError
from phrasebar.store.names import DEFAULT_MODEL

_FOLLOW_SECONDS = 5.0

app = Typer()
log_app = Typer(help="Import and export logs.\n\nExample: phrasebar log export archive -o log.csv")
app.add_typer(log_app, name="log")


@app.command()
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
    """Move every model's events from Redis to the Parquet archive.

    Example: phrasebar archive --archive archive --follow
    """
    from phrasebar.store.connection import Store
    from phrasebar.trainer.logs.archive import Archive

    store, folder = Store(redis), Archive(archive)
    if take_over:
        folder.claim(store, retention_days, take_over)
    if follow:
        # One model's damaged registry must not keep the others' events in Redis.
        repeat(lambda: folder.sync(store, retention_days), _FOLLOW_SECONDS, PolicyError)
    else:
        drained = folder.sync(store, retention_days)._asdict()
        damaged = [str(path) for part in folder.parts() for path in part.verify()]
        show(drained | ({"damaged": damaged} if damaged else {}), as_json)


@app.command()
def erase(
    writer_id: Annotated[str, Argument(help="As the client or its writer token gives it.")],
    archive: shared.ArchiveFolder,
    redis: shared.Redis = shared.REDIS,
    key_file: shared.KeyFile = None,
    as_json: shared.Json = False,
) -> None:
    """Erase one writer's events, under every model. Give the servers' key file.

    Example: phrasebar erase 3f9c0a --archive archive --key-file keys
    """
    from phrasebar.server.security.keys import Keyring, local_key_file, read_secrets
    from phrasebar.store.connection import Store
    from phrasebar.trainer.logs import erasure
    from phrasebar.trainer.logs.archive import Archive

    if not (key_file or local_key_file().exists()):
        raise ConfigError("there is no local key, so it wrote nothing here: give --key-file")
    if not writer_id:
        raise ConfigError("the writer id is empty")
    hashes = Keyring(read_secrets(key_file or local_key_file())).all_hashes(writer_id)
    show({"erased": erasure.erase(Archive.existing(archive), Store(redis), hashes)}, as_json)


@log_app.command("import")
def import_log(
    csv: Annotated[Path, Argument(help="The paper's by_suggestion.csv, maybe gzipped.")],
    model: shared.Model,
    output: shared.Output,
    encoding: shared.Encoding = "utf-8",
    as_json: shared.Json = False,
) -> None:
    """Convert the paper's data set to a Parquet log, accounting for every row.

    Example: phrasebar log import by_suggestion.csv --model my.model -o human.parquet
    """
    from phrasebar.trainer.logs.export import export_log
    from phrasebar.trainer.logs.paper_csv import import_paper_log

    if output.suffix != ".parquet":
        raise ConfigError(f"{output} must end in .parquet")
    table, summary = import_paper_log(csv, shared.open_lexicon(model), encoding)
    export_log(table.to_batches(), output)
    show(summary, as_json)


@log_app.command()
def export(
    log: shared.Log,
    output: shared.Output,
    model: shared.ModelName = DEFAULT_MODEL,
    window: shared.Window = None,
    as_json: shared.Json = False,
) -> None:
    """Write each ticket once, at its last revision, as .parquet, .csv or .jsonl.

    Example: phrasebar log export archive -o bars.csv
    """
    from phrasebar.trainer.logs.export import export_log
    from phrasebar.trainer.logs.reader import stream_log

    batches = stream_log(shared.log_of(log, model), shared.parse_window(window))
    show({"bars": export_log(batches, output)}, as_json)
