"""Messages to and from their standard JSON form.

json_format looks up each field's type for each value, which is a large part of a keystroke's
cost here, and would let one long history stall other writers. The tests hold these equal to it.
"""

import base64
import functools
from collections.abc import Callable
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message


def from_json[Kind: Message](fields: dict[str, Any], kind: type[Kind]) -> Kind:
    """Values that protobuf takes as they are skip json_format. Raises its ParseError."""
    plain, message, others = _plain_fields(kind.DESCRIPTOR), kind(), {}
    for key, value in fields.items():
        name, usual_type = plain.get(key, ("", None))
        try:
            if type(value) is not usual_type:
                others[key] = value
            elif usual_type is list:
                getattr(message, name).extend(value)
            else:
                setattr(message, name, value)
        except TypeError, ValueError:
            raise json_format.ParseError(f"{key} has a value that it cannot hold") from None
    return json_format.ParseDict(others, message) if others else message


def to_json(message: Message) -> dict[str, Any]:
    """For responses: it writes every field, and knows no map, 64-bit integer or infinity."""
    return {key: write(getattr(message, name)) for key, name, write in _writers(message.DESCRIPTOR)}


@functools.cache
def _plain_fields(descriptor: Any) -> dict[str, tuple[str, type]]:
    found: dict[str, tuple[str, type]] = {}
    for field in descriptor.fields:
        types = {field.TYPE_STRING: str, field.TYPE_BOOL: bool, field.TYPE_UINT32: int}
        if usual := types.get(field.type):
            entry = field.name, list if field.is_repeated else usual
            found[field.name] = found[field.json_name] = entry
    return found


@functools.cache
def _writers(descriptor: Any) -> list[tuple[str, str, Callable[[Any], Any]]]:
    def writer(field: Any) -> Callable[[Any], Any]:
        if field.message_type:
            return each(field, to_json)
        if field.enum_type:
            names = {value.number: value.name for value in field.enum_type.values}
            return each(field, lambda number: names.get(number, number))
        if field.type == field.TYPE_BYTES:
            return each(field, lambda data: base64.b64encode(data).decode())
        return (lambda values: values[:]) if field.is_repeated else lambda value: value

    def each(field: Any, write: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return (lambda values: list(map(write, values))) if field.is_repeated else write

    return [(field.json_name, field.name, writer(field)) for field in descriptor.fields]
