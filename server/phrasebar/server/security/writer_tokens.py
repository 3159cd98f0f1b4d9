"""Writer tokens: JWTs from the operator's own sign-in, which say who a device's writer is."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import jwt

from phrasebar.errors import TokenError
from phrasebar.server.limits import MAX_ID_LENGTH

AUDIENCE = "phrasebar"
SHORTEST_KEY = 32  # HS256 needs a key as long as its hash
_ALGORITHM = "HS256"
# The signer's clock may be ahead of ours, so `iat` proves nothing.
_CHECKS: jwt.types.Options = {"require": ["sub", "exp"], "verify_iat": False}


class WriterToken(NamedTuple):
    writer_id: str
    expires: float
    rate: float | None  # requests a second, in place of the server's --writer-rate


def mint(key: str, writer_id: str, seconds: float, rate: float | None = None) -> str:
    claims = {"sub": writer_id, "aud": AUDIENCE, "exp": math.ceil(time.time() + seconds)}
    token = jwt.encode(claims | ({"rate": rate} if rate else {}), _signer(key))
    verify([key], token)
    return token


def verify(keys: Sequence[str], token: str) -> WriterToken:
    for key in keys:
        try:
            claims = jwt.decode(token, _signer(key), [_ALGORITHM], _CHECKS, audience=AUDIENCE)
        except jwt.InvalidSignatureError:
            continue
        except jwt.InvalidTokenError as error:
            raise TokenError(f"bad writer token: {str(error)[:100]}") from None
        writer_id, rate = claims["sub"], claims.get("rate")
        if not (0 < len(writer_id) <= MAX_ID_LENGTH and writer_id.isprintable()):
            raise TokenError(f"bad writer token: sub must be 1 to {MAX_ID_LENGTH} characters")
        if rate is not None and not (isinstance(rate, int | float) and rate > 0):
            raise TokenError("bad writer token: rate must be a positive number")
        return WriterToken(writer_id, float(claims["exp"]), rate)
    raise TokenError("bad writer token: no writer key of this server signed it")


def _signer(key: str) -> jwt.Key:
    return jwt.Key.from_secret(key.encode(), _ALGORITHM)
