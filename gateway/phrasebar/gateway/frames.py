"""What goes over the socket: JSON objects of one key, around the contract's own JSON form."""

import json
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from grpc import StatusCode

from phrasebar.gateway.json_form import from_json, to_json
from phrasebar.server.limits import MAX_OUTCOMES
from phrasebar.v1.suggestion_pb2 import ListModelsRequest, ReportOutcomesRequest, SuggestRequest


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


def read_request(frame: str | bytes) -> SuggestRequest | ReportOutcomesRequest | ListModelsRequest:
    try:
        match _read(frame):
            case "suggest", dict(fields):
                return from_json(fields, SuggestRequest)
            case "report", {"outcomes": list(outcomes)} if len(outcomes) > MAX_OUTCOMES:
                raise _bad_frame(f"send at most {MAX_OUTCOMES} outcomes at once")
            case "report", dict(fields):
                return from_json(fields, ReportOutcomesRequest)
            case "models", dict(fields):
                return from_json(fields, ListModelsRequest)
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        raise _bad_frame(str(error).partition("\n")[0][:200]) from None
    raise _bad_frame('expected {"suggest": {…}}, {"report": {…}} or {"models": {}}')


def response(call: str, message: Message) -> str:
    return json.dumps({call: to_json(message)})


def error(code: StatusCode, message: str, call: str | None = None) -> str:
    """Without a `call`, it is the connection that has failed."""
    return json.dumps({"error": {"call": call, "code": code.name, "message": message}})


def _read(frame: str | bytes) -> tuple[str, Any]:
    try:
        ((kind, body),) = json.loads(frame if isinstance(frame, str) else "").items()
    except ValueError, AttributeError, RecursionError:
        raise _bad_frame("expected a text frame that holds a JSON object with one key") from None
    return kind, body


def _bad_frame(message: str) -> RefusalError:
    return RefusalError("frame", StatusCode.INVALID_ARGUMENT, f"bad frame: {message}")
