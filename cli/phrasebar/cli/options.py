"""Options that several commands share, and turning them into objects."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from phrasebar.errors import ConfigError, PhrasebarError
from phrasebar.server.config import Config
from phrasebar.store import names

if TYPE_CHECKING:
    from phrasebar.policy.lexicon import Lexicon
    from phrasebar.store.connection import Store
    from phrasebar.text.corpus import Corpus
    from phrasebar.trainer.logs import reader

REDIS = "redis://127.0.0.1:6379"
NETWORK = "HuggingFaceTB/SmolLM2-135M"
SERVER = Config.listen

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Model = Annotated[
    Path,
    Option(metavar="[NAME=]FILE", help="A file from `model build`, and its name if it has one."),
]
# PHRASEBAR_MODEL holds a file, for the commands that read one.
ModelName = Annotated[
    str, Option(metavar="NAME", envvar="PHRASEBAR_MODEL_NAME", help="Which of several models.")
]
Neural = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"A network to advise, from Hugging Face or a folder: try {NETWORK}.",
    ),
]
Redis = Annotated[
    str, Option(metavar="URL", help="redis://, rediss://, redis+cluster:// or redis+sentinel://.")
]
ArchiveFolder = Annotated[Path, Option(metavar="DIR", help="The folder that events are kept in.")]
Log = Annotated[Path, Argument(help="An archive folder, or a Parquet log.")]
WINDOW = Option("--window", metavar="DURATION", help="Go back this far, in whole days.")
Window = Annotated[str | None, WINDOW]
KeyFile = Annotated[
    Path | None, Option(help="Keys that sign tickets, newest first. Default: a private local one.")
]
Canary = Annotated[
    float | None, Option(min=0.001, max=0.999, help="Give it to this share of writers first.")
]

REWARD_HELP = "What an accepted word is worth: words, keystrokes, letters or FILE.py:FUNCTION."
Reward = Annotated[str | None, Option(metavar="NAME", help=f"{REWARD_HELP} Default: the policy's.")]

Format = Annotated[
    Literal["text", "csv", "jsonl"] | None,
    Option("--format", help="Default: from each file's suffix."),
]
Column = Annotated[
    str | None, Option(help='The CSV column or JSON key with the text. Default: "text".')
]
Encoding = Annotated[str, Option(help="Of the input.")]

Server = Annotated[str, Option(metavar="HOST:PORT", help="A running `phrasebar serve`.")]
Token = Annotated[
    str | None, Option(help="An API token or a writer token. Prefer PHRASEBAR_TOKEN.")
]
Tls = Annotated[bool, Option("--tls", help="Connect with TLS, trusting the public authorities.")]
ServerCa = Annotated[Path | None, Option(help="Connect with TLS, trusting this PEM file.")]
ClientCert = Annotated[
    Path | None, Option(help="A PEM file with a certificate and its key, for mutual TLS.")
]


def split_model(model: Path) -> tuple[str, Path]:
    """The name and the file. A file whose own path holds `=` is taken as it is."""
    name, equals, file = str(model).partition("=")
    if not equals or "/" in name or model.exists():
        return names.DEFAULT_MODEL, model
    if not file:
        raise ConfigError(f"--model {model} lacks its file")
    return names.checked(name), Path(file).expanduser()


def open_store(redis: str, model: str) -> Store:
    """The part of a model that this Redis knows."""
    from phrasebar.store import models
    from phrasebar.store.connection import Store

    return models.require(Store(redis).of(model))


def log_of(log: Path, model: str) -> Path:
    """A model's folder in an archive. A Parquet log, or such a folder, is of one model already."""
    from phrasebar.trainer.logs.archive import Archive

    if not log.is_dir():
        return log
    archive = Archive.existing(log)
    parts = {part.model: part for part in archive.parts()}
    if len(parts) > 1 and not parts[names.DEFAULT_MODEL].is_used:
        del parts[names.DEFAULT_MODEL]
    if model == names.DEFAULT_MODEL:
        model = archive.model
    if model not in parts:
        raise ConfigError(
            f"{log} has no model named {model}: choose one of {', '.join(parts)} with --model"
        )
    return parts[model].path


def open_lexicon(model: Path) -> Lexicon:
    from phrasebar.ngram.model import load_model
    from phrasebar.policy.lexicon import Lexicon

    return Lexicon(load_model(split_model(model)[1]))


@contextlib.contextmanager
def open_corpus(paths: Sequence[Path], *settings: Any) -> Iterator[Corpus]:
    """A corpus that, on a terminal, shows how much of it has been read."""
    from rich.console import Console
    from rich.progress import Progress

    from phrasebar.text.corpus import Corpus

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("reading", total=None)

        def opener(path: Path) -> IO[bytes]:
            if not path.is_file():  # a pipe has no size
                return path.open("rb")
            progress.reset(task, description=path.name.replace("[", "("))
            return progress.open(path, "rb", task_id=task)

        yield dataclasses.replace(Corpus(paths, *settings), opener=opener)


@contextlib.contextmanager
def client_settings(
    token: str | None, tls: bool, server_ca: Path | None, client_cert: Path | None
) -> Iterator[dict[str, Any]]:
    """Keyword arguments for a client. Inside the block, its errors are the command's."""
    from phrasebar import client

    files = client.Tls(server_ca, client_cert, client_cert)
    try:
        yield {
            "token": token,
            "tls": files if tls or server_ca or client_cert else None,
            "deadline": 5.0,
        }
    except client.ClientError as error:
        raise PhrasebarError(str(error)) from error


def brief(policy: dict[str, Any], as_json: bool) -> dict[str, Any]:
    """For a person, the number of word weights in place of them all."""
    return policy if as_json or "words" not in policy else policy | {"words": len(policy["words"])}


def parse_window(span: str | None) -> reader.Window:
    from phrasebar.trainer.logs import reader

    return reader.Window(time.time() - parse_duration(span) if span else 0)


def parse_duration(text: str) -> float:
    """Seconds, from the likes of 90, 15m, 6h or 1d."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    number, unit = (text[:-1], text[-1]) if text[-1:] in units else (text, "s")
    with contextlib.suppress(ValueError):
        if 0 < float(number) < 1e9:
            return float(number) * units[unit]
    raise ConfigError(f"{text!r} is not a duration such as 90s, 15m, 6h or 1d")
