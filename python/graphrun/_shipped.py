"""`graphrun.load`: a shipped target as a function."""

import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from . import _dispatcher, _torch_operator, _variables
from ._array_kinds import arrays_like, traits_of
from ._errors import Error
from ._process import Json
from ._projects import Folder
from ._variables import DTYPES, Form

# A function keeps the launches of this many kinds of call.
_MOST_PLANS = 4096


def load(folder: Folder, function: str | None = None) -> "Shipped":
    """Returns the function in a folder that `graphrun ship` has written.

    `folder` may also be a target's results, which are then shipped first. `function` names a
    problem type of a Tensile config that has several.
    """
    dispatcher = _dispatcher.read(Path(folder))
    names = [each["name"] for each in dispatcher["devices"][0]["functions"]]
    if function not in names and (function is not None or len(names) > 1):
        raise Error(f"give `function` one of these names: {', '.join(names) or 'None'}")
    return Shipped(dispatcher, 0 if function is None else names.index(function))


class Shipped:
    """Runs the fastest variant that is known to be right, or raises `Error`.

    It takes the inputs in order or by name, and outputs and variables by name. It returns the
    output, or a tuple of them. An `inout` array is changed in place, and is among the outputs.
    """

    def __init__(self, dispatcher: Json, position: int) -> None:
        self._dispatcher, self._position = dispatcher, position
        self._function: Json = dispatcher["devices"][0]["functions"][position]
        buffers = self._function["cases"][0]["buffers"]
        if images := [buffer["name"] for buffer in buffers if buffer["is_image"]]:
            raise Error(
                f"`{images[0]}` is an image, which no array can stand for; use the C header"
            )
        self._inputs = [buffer["name"] for buffer in buffers if buffer["access"] != "out"]
        self._arrays = frozenset(self._function["buffers"])
        self._plans: dict[Hashable, _Plan] = {}
        self._operator: _torch_operator.Operator | None = None
        # PyTorch cannot register an operator while it traces a call.
        if hasattr(sys.modules.get("torch"), "compiler"):
            self._operator = _torch_operator.Operator(None, self._function, self._run)

    def __call__(self, *arrays: Any, **keywords: Any) -> Any:
        if self._operator and self._operator.is_compiling():
            return self._operator.trace(self._named(arrays, keywords), keywords)
        return self._run(arrays, keywords)

    def register(self, name: str) -> Any:
        """Registers the function as a PyTorch operator, such as `mylib::rmsnorm`, and returns that."""
        return _torch_operator.Operator(name, self._function, self._run).overload

    def choice(self, *arrays: Any, **keywords: Any) -> Json:
        """The parameters of the variant that a call with these arguments would run."""
        return self._plan(arrays, keywords).params

    def _run(self, arrays: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        key: list[Hashable] = [traits_of(array.__class__)(array) for array in arrays]
        given = [*arrays]
        for name, value in keywords.items():
            if name in self._arrays:
                given.append(value)
                value = traits_of(value.__class__)(value)
            key.append((name, value))
        try:
            plan = self._plans[tuple(key)]
        except (KeyError, TypeError):
            plan = self._plan(arrays, keywords)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[tuple(key)] = plan
        return plan.run(given)

    def _named(self, arrays: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """The arrays of a call by their names, in the order in which they were given."""
        by_name = {name: value for name, value in keywords.items() if name in self._arrays}
        in_order = self._inputs[: len(arrays)]
        is_whole = all((name in in_order) != (name in by_name) for name in self._inputs)
        if len(arrays) > len(self._inputs) or not is_whole:
            raise Error(
                f"give each of these inputs once, and all else by name: {', '.join(self._inputs)}"
            )
        return {name: arrays[at] for at, name in enumerate(in_order)} | by_name

    def _plan(self, arrays: tuple[Any, ...], keywords: dict[str, Any]) -> "_Plan":
        values = {name: value for name, value in keywords.items() if name not in self._arrays}
        return _Plan(self._dispatcher, self._position, self._named(arrays, keywords), values)


class _Plan:
    """All that calls with the same shapes, types and keywords share."""

    def __init__(
        self, dispatcher: Json, position: int, given: dict[str, Any], keywords: dict[str, Any]
    ) -> None:
        self._arrays = arrays_like(dispatcher, given)
        driver = self._arrays.driver
        tuned = _dispatcher.for_device(dispatcher, driver.name, driver.version, driver.is_gpu)
        function, forms = (
            tuned["functions"][position],
            {name: Form.of(given[name]) for name in given},
        )
        cases = _variables.resolve(function, forms, _variables.typed(function, keywords))
        with driver.lock:
            for case, values in cases:
                for variant, commands in _dispatcher.fitting(case, values):
                    used = {command["program"] for command in commands if "program" in command}
                    if all(driver.program(tuned, program) for program in used):
                        self.params: Json = variant["params"]
                        self._prepare(tuned, commands, self._allot(case, values, given, commands))
                        return
        raise Error(
            f"no variant of {dispatcher['name']} is known to be right for {_variables.describe(cases[0][1])} "
            f"on {driver.name}; `graphrun ship` prints what is covered"
        )

    def _allot(
        self, case: Json, values: Any, given: dict[str, Any], commands: list[Json]
    ) -> dict[str, int]:
        """Gives each buffer a position: the given arrays, then new outputs, then scratch."""
        dtypes = {b["type"]: given[b["name"]].dtype for b in case["buffers"] if b["name"] in given}
        forms = {
            buffer["name"]: (
                _variables.shape_of(buffer, values),
                dtypes.get(buffer["type"], DTYPES[buffer["type"]]),
            )
            for buffer in case["buffers"]
            if buffer["name"] not in given
        }
        forms |= {
            c["buffer"]: ((max(c["bytes"], 1),), "uint8") for c in commands if c["do"] == "scratch"
        }
        self._makers = [self._arrays.maker(*form) for form in forms.values()]
        slots = {name: at for at, name in enumerate([*given, *forms])}
        self._written = [slots[b["name"]] for b in case["buffers"] if b["access"] != "in"]
        self._given_outputs = [at for at in self._written if at < len(given)]
        return slots

    def _prepare(self, tuned: Json, commands: list[Json], slots: dict[str, int]) -> None:
        driver, self._commands = self._arrays.driver, []
        for command in commands:
            if "program" in command:
                key = "entry" if command["do"] == "launch" else "symbol"
                name = tuned["programs"][command["program"]]["symbols"].get(
                    command[key], command[key]
                )
                command = command | {
                    "program": driver.program(tuned, command["program"]),
                    key: name,
                }
            if command["do"] != "scratch":
                self._commands.append(driver.prepare(command, slots))

    def run(self, arrays: list[Any]) -> Any:
        for at in self._given_outputs:
            starts = [self._arrays.start(array) for array in arrays]
            if starts[at] and starts.count(starts[at]) > 1:
                raise Error(
                    "one array is given twice and is written, which no variant was checked for; copy it"
                )
        for make in self._makers:
            arrays.append(make())
        written = self._written
        self._arrays.run(self._commands, arrays, written)
        return arrays[written[0]] if len(written) == 1 else tuple(arrays[at] for at in written)
