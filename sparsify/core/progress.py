"""Progress and warnings, through the `sparsify` logger."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("sparsify")

_HEARTBEAT_SECONDS = 15


@contextmanager
def step(title: str) -> Iterator[None]:
    """Announce a step, and keep saying that it is alive while it lasts."""
    log.info("%s ...", title)
    started = time.monotonic()
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(_HEARTBEAT_SECONDS):
            log.info("%s ... %.0f s", title, time.monotonic() - started)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
