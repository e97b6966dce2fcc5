"""Works out from the command's events where the time of a call went."""

from dataclasses import dataclass

from ._process import Json


@dataclass
class Times:
    """The milliseconds that one run has spent on work other than compiling and launching."""

    verification: float = 0.0
    strategy: float = 0.0
    # The time in which no node was running, which includes that of the search.
    _idle: float = 0.0
    _running: int = 0
    _validating: int = 0
    last_event_ms: float = 0.0

    def follow(self, event: Json) -> None:
        passed, self.last_event_ms = event["at_ms"] - self.last_event_ms, event["at_ms"]
        self.verification += passed * self._validating
        self._idle += 0 if self._running else passed
        self.strategy += event.get("search_ms", 0.0)
        has_run = event["event"] == "finished" and event["state"] == "ran"
        if event["event"] == "started" or has_run:
            step = -1 if has_run else 1
            self._running += step
            self._validating += step if event["kind"] == "validate" else 0

    def shares(self, count: int) -> Json:
        """An equal share for each of `count` results, under Kernel Tuner's names."""
        return {
            "verification_time": self.verification / count,
            "strategy_time": self.strategy / count,
            "framework_time": (self._idle - self.strategy) / count,
        }
