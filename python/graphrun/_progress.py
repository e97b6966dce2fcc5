"""A progress bar on one line, which terminals and notebooks both redraw after a carriage return."""

import sys
import time

WIDTH = 24
REDRAW_SECONDS = 0.1


class ProgressBar:
    def __init__(self, hidden: bool) -> None:
        self._is_shown = not hidden and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._name, self._drawn_at = "", 0.0
        self._done = 0
        self._total: int | None = None
        self._best_ms: float | None = None

    def start(self, name: str, total: int | None) -> None:
        self.close()
        self._name, self._total, self._done, self._best_ms = name, total, 0, None
        self._draw()

    def advance(self, time_ms: float | None) -> None:
        self._done += 1
        if time_ms is not None:
            self._best_ms = min(time_ms, self._best_ms or time_ms)
        if time.monotonic() - self._drawn_at > REDRAW_SECONDS:
            self._draw()

    def close(self) -> None:
        if self._name:
            self._draw("\n")
            self._name = ""

    def _draw(self, end: str = "") -> None:
        if not self._is_shown:
            return
        count = f"{self._done} trials"
        if self._total:
            total = max(self._total, self._done)
            count = f"[{'#' * (WIDTH * self._done // total):.<{WIDTH}}] {self._done}/{total}"
        fastest = "" if self._best_ms is None else f", fastest {self._best_ms:<9.4g} ms"
        print(f"\r{self._name} {count}{fastest}", end=end, file=sys.stderr, flush=True)
        self._drawn_at = time.monotonic()
