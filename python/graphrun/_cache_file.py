"""Writes the file of results that Kernel Tuner calls a cache."""

import itertools
import json
import os
import warnings
from pathlib import Path
from typing import Any

from ._process import Json
from ._space import Config

WRITER = "graphrun"


class CacheFile:
    """The results of one call. The file cannot tell an edited kernel, so no entry is carried over."""

    def __init__(
        self, name: str | os.PathLike[str], kernel_name: str, params: Json, problem_size: Any
    ) -> None:
        self.path = Path(name) if os.fspath(name).endswith(".json") else Path(f"{name}.json")
        size = "callable" if callable(problem_size) else problem_size
        self._header: Json = {
            "kernel_name": kernel_name,
            "problem_size": json.loads(json.dumps(size, default=_plain)),
            "tune_params_keys": list(params),
        }
        self._params = params
        self.earlier = self._read()
        self._require(self._header)

    def write(
        self, results: list[Json], failures: list[tuple[Config, str]], device: str, objective: str
    ) -> None:
        """`failures` has the status of each configuration that has no result."""
        self._require({"device_name": device})
        entries = results + [_failure(config, status) for config, status in failures]
        content = self._header | {
            "device_name": device,
            "tune_params": self._params,
            "objective": [objective],
            "written_by": WRITER,
            "cache": {
                ",".join(str(entry[name]) for name in self._params): entry for entry in entries
            },
        }
        unfinished = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        unfinished.write_text(json.dumps(content, indent=0, default=_plain), encoding="utf-8")
        # graphrun's own results are in its store, but another tuner's may be nowhere else.
        if self.earlier.get("written_by") != WRITER:
            self.set_aside()
        unfinished.replace(self.path)

    def set_aside(self) -> None:
        """Moves the earlier results to a new name, if there are any."""
        if self.earlier.get("cache"):
            names = (Path(f"{self.path}.{number}.old") for number in itertools.count(1))
            kept = self.path.rename(next(name for name in names if not name.exists()))
            warnings.warn(
                f"the results in {self.path} may be of an older kernel, and are now in {kept}",
                stacklevel=2,
            )

    def _read(self) -> Json:
        text = self.path.read_text(encoding="utf-8-sig").rstrip() if self.path.exists() else ""
        try:
            # A run that was interrupted leaves the file open after its last entry.
            is_open = text.endswith((",", "{"))
            content = json.loads(text.rstrip(",") + "}}" if is_open else text or '{"cache": {}}')
        except json.JSONDecodeError:
            content = None
        if not isinstance(content, dict) or "cache" not in content:
            raise ValueError(f"{self.path} is no cache file of Kernel Tuner's; name another file")
        return content

    def _require(self, header: Json) -> None:
        for key, value in header.items():
            earlier = self.earlier.get(key, value)
            # A problem of one dimension may be written with or without brackets.
            if earlier not in (value, [value]) and [earlier] != value:
                raise ValueError(
                    f"cache {self.path} has {key} {earlier!r} and not {value!r}; name another file"
                )


def _failure(config: Config, status: str) -> Json:
    """Readers of Kernel Tuner's older files look for the error's name in place of the time."""
    error = "InvalidConfig" if status == "skipped" else "RuntimeFailedConfig"
    return config | {"time": error, "__error__": error}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
