"""Running a job again and again, in a process that stays up."""

import logging
import signal
import threading
from collections.abc import Callable

from phrasebar.errors import ConflictError, StoreError

log = logging.getLogger(__name__)


def repeat(job: Callable[[], object], seconds: float, *also_passing: type[Exception]) -> None:
    """Outlast passing faults, and on a signal finish the run in hand."""
    passing: tuple[type[Exception], ...] = (StoreError, ConflictError, *also_passing)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    while not stop.is_set():
        try:
            job()
        except passing as error:
            log.warning("will try again", extra={"cause": str(error)})
        stop.wait(seconds)
