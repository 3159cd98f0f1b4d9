"""Files of secrets, and the keys that sign tickets, hash writers and choose the logged words."""

import contextlib
import hashlib
import hmac
import os
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path

from phrasebar.errors import ConfigError
from phrasebar.store.pseudonyms import FINGERPRINT_DIGITS
from phrasebar.text.files import read_lines

_TICKET_FORMAT = b"\x01"
_SIGNATURE_BYTES = 16
_SAMPLED_CHARACTERS = 200


def read_secrets(path: Path, shortest: int = 16) -> list[str]:
    """One secret per line."""
    lines = (line.strip() for line in read_lines(path))
    found = [line for line in lines if line and not line.startswith("#")]
    if not found or min(map(len, found)) < shortest:
        raise ConfigError(
            f"{path} must hold secrets of {shortest} or more characters, one per line"
        )
    return found


def local_key_file() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "phrasebar" / "key"


def make_local_key_file() -> Path:
    """This user's own key, made on first use."""
    if not (path := local_key_file()).exists():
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

        def keyed(purpose: bytes, size: int) -> list[hashlib.blake2b]:
            return [hashlib.blake2b(key=key, digest_size=size, person=purpose) for key in digests]

        self._signers, self._hashers = keyed(b"ticket", _SIGNATURE_BYTES), keyed(b"writer", 8)
        self._sampler = keyed(b"sample", 4)[0]
        self.fingerprints = [key.hexdigest() for key in keyed(b"name", FINGERPRINT_DIGITS // 2)]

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

    def all_hashes(self, writer_id: str) -> dict[str, str]:
        """The writer's hash under each key, by the key's fingerprint."""
        hashes = (_digest(hasher, writer_id.encode()).hex() for hasher in self._hashers)
        return dict(zip(self.fingerprints, hashes, strict=True))

    def word_lottery(self, writer_hash: str, day: int, earlier: str) -> float:
        """A uniform number that is the same for each keystroke of the word after `earlier`.

        So a word's bars are logged together, and retyping it does not expose it more.
        """
        place = f"{writer_hash} {day} {earlier.rstrip()[-_SAMPLED_CHARACTERS:]}"
        return int.from_bytes(_digest(self._sampler, place.encode())) / 2**32


def _digest(keyed: hashlib.blake2b, data: bytes) -> bytes:
    digest = keyed.copy()
    digest.update(data)
    return digest.digest()
