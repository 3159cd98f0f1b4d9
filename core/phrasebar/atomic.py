"""Writing a file so that a crash leaves either the old contents or the new."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path; once the block ends, its contents are durably at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Absolute, or Arrow would take `a:b` for a URL and `~a` for a home folder.
    draft = path.absolute().with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
        _flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
