"""What goes over the socket: JSON objects of one key, around the contract's own JSON form."""

import json
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from grpc import StatusCode

from phrasebar.server.limits import MAX_OUTCOMES
from phrasebar.v1.suggestion_pb2 import ReportOutcomesRequest, SuggestRequest

_LISTS = {
    key: field.name
    for field in SuggestRequest.DESCRIPTOR.fields
    for key in (field.name, field.json_name)
    if field.is_repeated and field.type == field.TYPE_STRING
}


class RefusalError(Exception):
    """Why a connection is being closed. `reason` labels the metric."""

    def __init__(self, reason: str, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.reason, self.code = reason, code


def read_token(frame: str | bytes) -> str:
    match _read(frame):
        case "token", str(token):
            return token
    raise RefusalError("token", StatusCode.UNAUTHENTICATED, 'send {"token": "…"} first')


def read_request(frame: str | bytes) -> SuggestRequest | ReportOutcomesRequest:
    try:
        match _read(frame):
            case "suggest", dict(fields):
                return _suggest_request(fields)
            case "report", {"outcomes": list(outcomes)} if len(outcomes) > MAX_OUTCOMES:
                raise _bad_frame(f"send at most {MAX_OUTCOMES} outcomes at once")
            case "report", dict(fields):
                return json_format.ParseDict(fields, ReportOutcomesRequest())
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        raise _bad_frame(str(error).partition("\n")[0][:200]) from None
    raise _bad_frame('expected {"suggest": {…}} or {"report": {…}}')


def response(call: str, message: Message) -> str:
    fields = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return json.dumps({call: fields})


def error(code: StatusCode, message: str, call: str | None = None) -> str:
    """Without a `call`, it is the connection that has failed."""
    return json.dumps({"error": {"call": call, "code": code.name, "message": message}})


def _read(frame: str | bytes) -> tuple[str, Any]:
    try:
        ((kind, body),) = json.loads(frame if isinstance(frame, str) else "").items()
    except (ValueError, AttributeError, RecursionError):
        raise _bad_frame("expected a text frame that holds a JSON object with one key") from None
    return kind, body


def _suggest_request(fields: dict[str, Any]) -> SuggestRequest:
    # ParseDict takes a list one item at a time, which for a history would stall other writers.
    keys = [key for key, value in fields.items() if key in _LISTS and isinstance(value, list)]
    request = SuggestRequest()
    for key in keys:
        try:
            getattr(request, _LISTS[key]).extend(fields.pop(key))
        except (TypeError, ValueError):
            raise _bad_frame(f"{key} must be a list of well-formed strings") from None
    return json_format.ParseDict(fields, request)


def _bad_frame(message: str) -> RefusalError:
    return RefusalError("frame", StatusCode.INVALID_ARGUMENT, f"bad frame: {message}")
