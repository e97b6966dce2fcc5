"""Reads and writes the file of results that Kernel Tuner calls a cache."""

import json
import os
from pathlib import Path
from typing import Any

from ._process import Json


class CacheFile:
    """graphrun's store decides what can be reused, since this file cannot tell an edited kernel."""

    def __init__(self, name: str | os.PathLike[str], kernel_name: str, params: Json) -> None:
        self.path = Path(name) if os.fspath(name).endswith(".json") else Path(f"{name}.json")
        self._header: Json = {"kernel_name": kernel_name, "tune_params_keys": list(params)}
        self._params = {name: list(values) for name, values in params.items()}
        self.content: Json = {"cache": {}}
        if self.path.exists():
            text = self.path.read_text(encoding="utf-8-sig").rstrip()
            # A run that was interrupted leaves the file open after its last entry.
            self.content = json.loads(text if text.endswith("}") else text.rstrip(",") + "}}")
            self._require(self._header)

    def _require(self, header: Json) -> None:
        for key, value in header.items():
            if self.content.get(key, value) != value:
                raise ValueError(
                    f"cache {self.path} has {key} {self.content[key]!r} and not {value!r}; name another file"
                )

    def key(self, config: Json) -> str:
        return ",".join(str(config[name]) for name in self._params)

    def add(self, results: list[Json], device: str, problem_size: Any, objective: str) -> None:
        is_fixed = not callable(problem_size)
        size = json.loads(json.dumps(problem_size, default=_plain)) if is_fixed else "callable"
        header = {"device_name": device, "problem_size": size}
        self._require(header)
        entries = self.content["cache"] | {self.key(result): result for result in results}
        content = (
            self._header
            | header
            | {"tune_params": self._params, "objective": [objective], "cache": entries}
        )
        unfinished = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        unfinished.write_text(json.dumps(content, indent=0, default=_plain), encoding="utf-8")
        unfinished.replace(self.path)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
