"""A stopwatch."""

from __future__ import annotations

import time


class Timer:
    """`value` is the seconds that its `with` block took."""

    def __enter__(self) -> Timer:
        self._started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.value = time.perf_counter() - self._started

    def get_elapsed_time(self) -> float:
        return self.value
