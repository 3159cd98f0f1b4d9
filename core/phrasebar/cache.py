"""A cache that is bounded in bytes, for whatever callers choose the size of."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")

_ENTRY_BYTES = 100  # the dictionary's own


class Cache(OrderedDict[Any, Value]):
    """`cache[a]` is `function(a)`. The oldest entries go first, so a hit runs no Python."""

    def __init__(self, function: Callable[[Any], Value], mebibytes: int = 8) -> None:
        self._function, self._room = function, mebibytes << 20

    def __missing__(self, key: Any) -> Value:
        self[key] = value = self._function(key)
        self._room -= _ENTRY_BYTES + _size((key, value))
        while self._room < 0 and self:
            self._room += _ENTRY_BYTES + _size(self.popitem(last=False))
        return value


def _size(value: object) -> int:
    if isinstance(value, tuple | list | frozenset):
        return sys.getsizeof(value) + sum(map(_size, value))
    if isinstance(value, dict):
        return sys.getsizeof(value) + sum(map(_size, value.items()))
    return sys.getsizeof(value)
