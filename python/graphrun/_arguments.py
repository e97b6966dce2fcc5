"""Describes a call's arguments to the command, and reads back its outputs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _snapshots
from ._process import Json
from ._space import Config

Outputs = list[NDArray[Any] | None]


@dataclass
class Arguments:
    values: Sequence[Any]
    cmem_args: Mapping[str, Any] | None
    # The expected value of each argument, or None.
    answer: Any = None
    # Whether Python gets the outputs, so that the answer only marks them. Without one, all count.
    are_returned: bool = False
    # Whether large arrays may be left in snapshots, and not written to files.
    may_share: bool = True
    snapshots: list[_snapshots.Snapshot] = field(init=False, default_factory=list)
    # Each entry and its array, by its place and the identities of its value and its answer.
    _described: dict[tuple[Any, ...], tuple[Json, Any]] = field(init=False, default_factory=dict)
    _alive: list[Any] = field(init=False, default_factory=list)
    _files: int = field(init=False, default=0)

    def answer_for(self, config: Config) -> list[Any] | None:
        answer = _selected(self.answer, config)
        if answer is None or not len(answer):
            return None
        if len(answer) != len(self.values):
            raise TypeError("answer needs an entry for each argument, with None for an input")
        return [_selected(expected, config) for expected in answer]

    def describe(self, config: Config, folder: Path) -> list[Json]:
        """Writes the arrays that the configuration is the first to use to `folder`."""
        return [entry for entry, _ in self.entries(config, folder)]

    def outputs(self, config: Config, folder: Path, results: Path) -> Outputs:
        """For each argument, its array after the launch, if `results` has it."""

        def load(entry: Json, before: Any) -> NDArray[Any] | None:
            path = results / f"{entry['name']}.npy"
            if not path.exists():
                return None
            after: NDArray[Any] = np.load(path).view(before.dtype.newbyteorder("<"))
            return after.reshape(before.shape, order=_arrays.memory_order(before))

        return [load(*each) for each in self.entries(config, folder)[: len(self.values)]]

    def entries(self, config: Config, folder: Path) -> list[tuple[Json, Any]]:
        """Each argument's description and its array, followed by those of `cmem_args`."""
        answer = self.answer_for(config)
        given: list[tuple[int | str, Any, Any]] = [
            (position, _selected(value, config), answer and answer[position])
            for position, value in enumerate(self.values)
        ]
        given += [(name, value, None) for name, value in (self.cmem_args or {}).items()]
        entries = []
        for place, value, expected in given:
            key = (place, id(value), id(expected))
            if key not in self._described:
                self._alive += [value, expected]
                self._described[key] = (
                    self._symbol(place, value, folder)
                    if isinstance(place, str)
                    else self._argument(place, value, expected, answer is None, folder)
                )
            entries.append(self._described[key])
        return entries

    def _symbol(self, name: str, value: Any, folder: Path) -> tuple[Json, Any]:
        array = _arrays.argument(value, f"cmem_args[{name!r}]")
        content = self._save(array.ravel(_arrays.memory_order(array)), value, folder)
        return {"name": name, "kind": "symbol", "content": content, "is_output": False}, array

    def _argument(
        self, position: int, value: Any, expected: Any, has_no_answer: bool, folder: Path
    ) -> tuple[Json, Any]:
        name = f"argument_{position}"
        if type(value).__name__ == "LocalMemory":
            return {"name": name, "kind": {"local": value.size}, "is_output": False}, None
        array = _arrays.argument(value, f"arguments[{position}]")
        is_array, order = not isinstance(value, np.generic), _arrays.memory_order(array)
        is_wanted = expected is not None or (self.are_returned and has_no_answer)
        entry = {
            "name": name,
            "kind": "array" if is_array else "value",
            "content": self._save(array.ravel(order), value, folder),
            "is_output": is_array and is_wanted,
        }
        if expected is not None and not self.are_returned:
            right = _arrays.on_host(expected)
            if not is_array or right.size != array.size:
                raise TypeError(
                    f"answer[{position}] has {right.size} elements, and must be like "
                    f"arguments[{position}], an array; give None for an argument that is no output"
                )
            if right.dtype.kind in "fc" and np.isnan(right).any():
                warnings.warn(
                    f"answer[{position}] has NaNs, which the output must have too", stacklevel=2
                )
            owner = expected if hasattr(expected, "dtype") else right
            entry["answer"] = self._save(right.reshape(array.shape).ravel(order), owner, folder)
        return entry, array

    def _save(self, elements: NDArray[Any], given: Any, folder: Path) -> Json:
        self._files += 1
        saved: Json = {"file": f"array-{self._files}.npy"}
        is_plain = elements.dtype.kind in "biufc" and elements.dtype.isnative
        if self.may_share and is_plain and elements.nbytes >= _snapshots.LEAST_BYTES:
            snapshot = _snapshots.take(elements, given)
            self.snapshots.append(snapshot)
            saved["snapshot"] = {
                "path": snapshot.path,
                "elements": elements.size,
                "digest": snapshot.digest,
            }
            elements = elements[:0]
        np.save(folder / saved["file"], elements)
        return saved


def _selected(value: Any, config: Config) -> Any:
    """One of Kernel Tuner's `Tunable` objects holds a value for each configuration."""
    select = getattr(value, "select_for_configuration", None)
    return select(dict(config)) if select else value
