"""Secrets: the keys that sign tickets and hash writers, and API tokens."""

import contextlib
import hashlib
import hmac
import os
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path

from phrasebar.errors import ConfigError
from phrasebar.text.files import read_lines

SHORTEST_SECRET = 16
_TICKET_FORMAT = b"\x01"
_SIGNATURE_BYTES = 16


def read_secrets(path: Path) -> list[str]:
    """One secret per line."""
    lines = (line.strip() for line in read_lines(path))
    found = [line for line in lines if line and not line.startswith("#")]
    if not found or min(map(len, found)) < SHORTEST_SECRET:
        raise ConfigError(
            f"{path} must hold secrets of {SHORTEST_SECRET} or more characters, one per line"
        )
    return found


def local_key_file() -> Path:
    """This user's own key, made on first use."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    path = state / "phrasebar" / "key"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:  # private from the start
            draft.write(secrets.token_urlsafe(32) + "\n")
            draft.flush()
            with contextlib.suppress(FileExistsError):  # another server made one first
                path.hardlink_to(draft.name)
    return path


class Keyring:
    """The first key signs. All of them verify, so that keys can be rotated."""

    def __init__(self, keys: Sequence[str]) -> None:
        digests = [hashlib.sha256(key.encode()).digest() for key in keys]
        self._signers = [
            hashlib.blake2b(key=key, digest_size=_SIGNATURE_BYTES, person=b"ticket")
            for key in digests
        ]
        self._hashers = [
            hashlib.blake2b(key=key, digest_size=8, person=b"writer") for key in digests
        ]

    @classmethod
    def load(cls, path: Path | None) -> "Keyring":
        return cls(read_secrets(path or local_key_file()))

    def sign(self, payload: bytes) -> bytes:
        body = _TICKET_FORMAT + payload
        return body + _digest(self._signers[0], body)

    def verify(self, ticket: bytes) -> bytes | None:
        """The payload of a ticket that one of the keys signed."""
        body, signature = ticket[:-_SIGNATURE_BYTES], ticket[-_SIGNATURE_BYTES:]
        for signer in self._signers:
            if hmac.compare_digest(signature, _digest(signer, body)) and body[:1] == _TICKET_FORMAT:
                return body[1:]
        return None

    def hash_writer(self, writer_id: str) -> str:
        return _digest(self._hashers[0], writer_id.encode()).hex() if writer_id else ""

    def all_hashes(self, writer_id: str) -> list[str]:
        """Each name under which a writer may have been stored."""
        return [_digest(hasher, writer_id.encode()).hex() for hasher in self._hashers]


def _digest(keyed: "hashlib.blake2b", data: bytes) -> bytes:
    digest = keyed.copy()
    digest.update(data)
    return digest.digest()
