"""What is stored in place of a writer: a cohort, and a tag for erasure.

Both come from the writer's keyed hash, which is itself not stored. Without it, nothing links two
tags, so a writer's events cannot be told from the rest of their cohort's.
"""

import hashlib

COHORTS = 256
FINGERPRINT_DIGITS = 8


def cohort_of(writer_hash: str) -> str:
    return f"{_digest(writer_hash, b'cohort')[0] % COHORTS:02x}" if writer_hash else ""


def erasure_tag(key_fingerprint: str, writer_hash: str, ticket_id: bytes) -> str:
    return key_fingerprint + _digest(writer_hash, ticket_id).hex()


def is_written_by(writer_hash: str, cohort: str, tag: str, ticket_id: bytes) -> bool:
    """An event of format 1 has no tag, and the writer's hash for its cohort."""
    if not tag:
        return cohort == writer_hash
    return tag == erasure_tag(tag[:FINGERPRINT_DIGITS], writer_hash, ticket_id)


def _digest(writer_hash: str, data: bytes) -> bytes:
    return hashlib.blake2b(data, key=writer_hash.encode(), digest_size=8).digest()
