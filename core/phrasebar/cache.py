"""Caches: a folder on disk, and those in memory, which are bounded in bytes."""

import functools
import os
import sys
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

_ENTRY_BYTES = 100  # the dictionary's own


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "phrasebar")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cached_per_object[Key, Value](function: Callable[[Key], Value]) -> Callable[[Key], Value]:
    """Keep each result for as long as its argument lives, which the result must not refer to."""
    results = WeakKeyDictionary[Key, Value]()

    @functools.wraps(function)
    def cached(key: Key) -> Value:
        if key not in results:
            results[key] = function(key)
        return results[key]

    return cached


class BoundedDict[Value](OrderedDict[Any, Value]):
    """The oldest entries go first, so a hit runs no Python."""

    def __init__(self, mebibytes: int) -> None:
        self._room = mebibytes << 20

    def put(self, key: Any, value: Value) -> None:
        """For a key that it lacks."""
        self[key] = value
        self._room -= _ENTRY_BYTES + _size((key, value))
        while self._room < 0 and self:
            self._room += _ENTRY_BYTES + _size(self.popitem(last=False))


class Cache[Value](BoundedDict[Value]):
    """`cache[a]` is `function(a)`."""

    def __init__(self, function: Callable[[Any], Value], mebibytes: int = 8) -> None:
        super().__init__(mebibytes)
        self._function = function

    def __missing__(self, key: Any) -> Value:
        self.put(key, value := self._function(key))
        return value


def _size(value: object) -> int:
    if isinstance(value, tuple | list | frozenset):
        return sys.getsizeof(value) + sum(map(_size, value))
    if isinstance(value, dict):
        return sys.getsizeof(value) + sum(map(_size, value.items()))
    return sys.getsizeof(value)
