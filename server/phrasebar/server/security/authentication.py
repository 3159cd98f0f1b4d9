"""Who is calling: a trusted back end, which may name any writer, or one writer's device."""

import hashlib
import time
from functools import partial

from phrasebar.cache import Cache
from phrasebar.errors import TokenError
from phrasebar.server.config import Config
from phrasebar.server.security import writer_tokens
from phrasebar.server.security.keys import read_secrets
from phrasebar.server.security.writer_tokens import WriterToken


class Authenticator:
    def __init__(self, config: Config) -> None:
        api_tokens = read_secrets(config.token_file) if config.token_file else []
        key_file = config.writer_key_file
        self._writer_keys = read_secrets(key_file, writer_tokens.SHORTEST_KEY) if key_file else []
        self._api_tokens = set(map(_fingerprint, api_tokens))
        self._verified = Cache(partial(writer_tokens.verify, self._writer_keys))
        self._certificate_suffices = bool(config.client_ca) and not api_tokens
        self.is_needed = bool(api_tokens or self._writer_keys)

    def identify(self, authorization: str) -> WriterToken | None:
        """A device's token, or None for a back end. Anyone else gets a TokenError."""
        token = authorization.removeprefix("Bearer ")
        if _fingerprint(token) in self._api_tokens or (self._certificate_suffices and not token):
            return None
        if not self._writer_keys or token.count(".") != 2:
            raise TokenError("missing or unknown token")
        check_unexpired(device := self._verified[token])
        return device


def check_unexpired(device: WriterToken) -> None:
    if time.time() >= device.expires:
        raise TokenError("the writer token has expired")


def _fingerprint(secret: str) -> bytes:
    """Comparing digests takes a time that says nothing about the secret."""
    return hashlib.sha256(secret.encode()).digest()
