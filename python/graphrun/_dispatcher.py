"""Reads `NAME.ship.json`, and chooses a variant as `NAME.h` does."""

import json
import math
import operator
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _process
from ._errors import Error
from ._process import Json
from ._projects import results_folder
from ._terms import NoValue, Values, evaluate, holds

_ENDING = ".ship.json"
_FORMAT = 1
_CODES = {
    "i8": "b",
    "i16": "h",
    "i32": "i",
    "i64": "q",
    "u8": "B",
    "u16": "H",
    "u32": "I",
    "u64": "Q",
    "f16": "e",
    "f32": "f",
    "f64": "d",
}


def read(path: Path) -> Json:
    """Reads a shipped folder, or one target in it. A target's results are shipped first."""
    named = [path, Path(str(path).removesuffix(".h") + _ENDING)]
    files = [file for file in named if file.name.endswith(_ENDING) and file.is_file()]
    files = files or sorted(path.glob("*" + _ENDING))
    if len(files) > 1:
        raise Error(f"{path} holds several targets; name one, as in {files[0]}")
    if not files:
        results = results_folder(path)
        with tempfile.TemporaryDirectory() as folder:
            # This name is one that C allows, whatever the target is called.
            _process.run("ship", "--quiet", "--name=shipped", "-o", folder, "--", str(results))
            return read(Path(folder)) | {"name": results.resolve().name}
    try:
        dispatcher = dict(json.loads(files[0].read_bytes()))
        # A tool may have rewritten each whole number as 1.0, which changes what the formulas mean.
        if operator.index(dispatcher["format"]) != _FORMAT:
            raise Error(f"{files[0]} has format {dispatcher['format']}; use a newer graphrun")
        dispatcher["devices"][0]["functions"][0]["cases"][0]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Error(f"{files[0]} is damaged; run `graphrun ship` again") from None
    return dispatcher


def for_device(dispatcher: Json, name: str, driver: str, is_gpu: bool) -> Json:
    """What was shipped from a device, or else from the one that is most like it."""
    devices: list[Json] = dispatcher["devices"]
    return min(
        devices, key=lambda d: (d["name"] != name, d["is_gpu"] != is_gpu, d["driver"] != driver)
    )


def fitting(case: Json, values: Values) -> Iterator[tuple[Json, list[Json]]]:
    """Each variant that is known to be right, with its commands, in the nearest region's order.

    A command is a step with its numbers worked out, and its buffers named as before any swap.
    """

    def distance(region: Json) -> float:
        try:
            return float(evaluate(region["distance"], values))
        except NoValue:
            return math.inf

    for position in min(case["regions"], key=distance)["order"]:
        variant = case["variants"][position]
        is_in_range = any(holds(conditions, values) for conditions in variant["ranges"])
        if is_in_range and holds(variant["conditions"], values):
            try:
                yield variant, list(_commands(variant["steps"], values, _Holders()))
            except NoValue:
                continue


class _Holders(dict[str, str]):
    """The buffer that each name stands for after the swaps so far."""

    def __missing__(self, name: str) -> str:
        return name


def _commands(steps: list[Json], values: Values, held: _Holders) -> Iterator[Json]:
    def sizes(terms: list[Any] | None) -> list[int] | None:
        return terms and [evaluate(term, values) for term in terms]

    for step in steps:
        step = step | ({"bytes": evaluate(step["bytes"], values)} if "bytes" in step else {})
        match step["do"]:
            case "require":
                if not evaluate(step["condition"], values):
                    raise NoValue
            case "swap":
                first, second = step["buffers"]
                held[first], held[second] = held[second], held[first]
            case "repeat":
                for count in range(evaluate(step["count"], values)):
                    yield from _commands(step["steps"], {**values, step["counter"]: count}, held)
            case "scratch":
                yield step
            case "fill" if step["bytes"] > 0:
                yield step | {"buffer": held[step["buffer"]]}
            case "copy" if step["bytes"] > 0 and held[step["from"]] != step["to"]:
                yield step | {"from": held[step["from"]]}
            case "pointers":
                yield step | {"of": [held[name] for name in step["of"]]}
            case "set_symbol":
                yield step | {"from": _argument(step["from"], values, held)}
            case "launch":
                arguments = [_argument(argument, values, held) for argument in step["arguments"]]
                sides = {name: sizes(step[name]) for name in ["global", "local", "cluster"]}
                yield step | sides | {"arguments": arguments}


def _argument(argument: Json, values: Values, held: _Holders) -> tuple[str, Any]:
    """An argument's kind, and its content."""
    ((kind, content),) = argument.items()
    match kind:
        case "buffer":
            return kind, held[content]
        case "local":
            return kind, evaluate(content, values)
        case "value":
            data = bytearray(content["bytes"])
            for offset, element, term in content["numbers"]:
                struct.pack_into("<" + _CODES[element], data, offset, evaluate(term, values))
            return kind, bytes(data)
        case "tensor_map":
            layout = {
                name: [evaluate(term, values) for term in content[name]]
                for name in ["extents", "strides"]
            }
            start = {
                "buffer": held[content["buffer"]],
                "offset": evaluate(content["offset"], values),
            }
            return kind, content | layout | start
    return kind, content
