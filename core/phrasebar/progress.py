"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Iterable


def progress[Item](items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True), transient=True)
