"""Keeps Ctrl-C out of compiled programs, whose host callbacks would turn it into an XLA error."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect at the end of the block. A second one ends the process at once."""
    usual = signal.getsignal(signal.SIGINT)
    if (
        threading.current_thread() is not threading.main_thread()
        or usual is not signal.default_int_handler
    ):
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, usual) == signal.SIG_DFL:
            raise KeyboardInterrupt
