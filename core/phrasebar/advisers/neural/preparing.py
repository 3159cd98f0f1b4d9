"""From a model's name or folder to one file that is ready to run. This happens once.

Only this module may be imported without the extra.
"""

import hashlib
import importlib.util
import json
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from phrasebar.atomic import replacing
from phrasebar.cache import cache_folder
from phrasebar.errors import ConfigError, ModelError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.progress import progress

if TYPE_CHECKING:
    from phrasebar.advisers.neural.reader import Reader

_FORMAT = 1  # a new one only prepares the file again


def prepare(name: str) -> Path:
    """Return the prepared file. Once that exists, Hugging Face is not asked again."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "tokenizers"))):
        raise ConfigError("--neural needs the extra `neural`: pip install '.[neural]'")
    folder = Path(name).expanduser()
    files = sorted(folder.resolve().iterdir()) if folder.is_dir() else []
    source = [(path, path.stat().st_size, path.stat().st_mtime) for path in files] or name
    digest = hashlib.sha256(repr((source, _FORMAT)).encode()).hexdigest()[:12]
    if not (prepared := cache_folder() / f"{digest}.network").exists():
        try:
            _convert(folder if folder.is_dir() else _download(name), prepared)
        except (ModelError, FileNotFoundError) as error:
            raise ModelError(f"cannot use the network {name}: {error}") from error
    return prepared


def open_reader(lexicon: Lexicon, prepared: Path) -> Reader:
    from phrasebar.advisers.neural.reader import Reader

    return Reader({"": lexicon}, prepared)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    from phrasebar.advisers.neural.checkpoint import FILES

    try:
        return Path(snapshot_download(name, allow_patterns=list(FILES)))
    except Exception as error:  # the hub's errors have no common base
        cause = str(error).strip().splitlines()[0]
        raise ModelError(
            f"it is not a folder, and Hugging Face did not give it: {cause}"
        ) from error


def _convert(folder: Path, prepared: Path) -> None:
    from tokenizers import Tokenizer

    from phrasebar.advisers.neural.checkpoint import read_checkpoint
    from phrasebar.advisers.neural.graphs import stages

    model = read_checkpoint(folder)
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except (OSError, ValueError) as error:
        raise ModelError(f"its tokenizer.json cannot be read: {error}") from error
    tokenizer.truncation = tokenizer.padding = None
    with replacing(prepared) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr("tokenizer.json", tokenizer.to_str())
        archive.writestr("shape.json", json.dumps(model.shape._asdict()))
        for number, stage in enumerate(
            progress(stages(model), "preparing", model.shape.layers + 1)
        ):
            archive.writestr(f"{number}.onnx", stage)
