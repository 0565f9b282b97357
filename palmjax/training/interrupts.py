"""Deferring Ctrl-C and SIGTERM until the training loop has saved a checkpoint."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def defer_interrupts() -> Iterator[threading.Event]:
    """Yields an event that SIGINT and SIGTERM set. A second SIGINT interrupts at once.

    Outside the main thread, which cannot handle signals, the event is never set.
    """
    stop_requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop_requested
        return

    def request_stop(signal_number: int, frame: Any) -> None:
        if signal_number == signal.SIGINT and stop_requested.is_set():
            raise KeyboardInterrupt
        stop_requested.set()

    previous_handlers = {number: signal.signal(number, request_stop) for number in _SIGNALS}
    try:
        yield stop_requested
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
