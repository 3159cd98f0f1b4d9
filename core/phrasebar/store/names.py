"""The names of models. They go into Redis keys, folder names and metric labels."""

import re
from collections.abc import Iterable

from phrasebar.errors import ConfigError

DEFAULT_MODEL = "default"

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")  # some file systems ignore case


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def checked(name: str) -> str:
    if not is_name(name):
        raise ConfigError(
            f"{name!r} is not a model's name: use up to 32 of a-z, 0-9, - and _, as in pt-br"
        )
    return name


def in_order(names: Iterable[str]) -> list[str]:
    """Each once, with the default model first."""
    return sorted(set(names), key=lambda name: (name != DEFAULT_MODEL, name))
