"""Tunes one call of a Triton function as a project, whose inputs are copies of its tensors."""

import copy
import fcntl
import hashlib
import json
import math
import os
import shutil
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _process
from ._errors import Error, WrongAnswer
from ._process import Json
from ._triton_source import ENTRY, Changes, defines, is_function, module_text
from ._variables import DTYPES

# The copies of all calls' tensors may take this much of the disk. The oldest go first.
MOST_BYTES = 8 << 30
MOST_ANSWERS = 4
TYPES = {f"torch.{dtype}": name for name, dtype in DTYPES.items()} | {"torch.bool": "u8"}


@dataclass
class Launch:
    """One config's launch. `constants` has Triton's options too."""

    label: str
    grid: Sequence[int]
    constants: Mapping[str, Any]
    boxes: Mapping[str, Sequence[int]]
    """The block shape of each tensor descriptor."""


def is_descriptor(value: Any) -> bool:
    return hasattr(value, "block_shape")


def is_passed(value: Any) -> bool:
    """Whether the kernel gets a value at its launch. Any other is compiled in."""
    return hasattr(value, "data_ptr") or is_descriptor(value) or type(value) in (int, float)


def tensors_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors that are passed, by themselves or in a descriptor."""
    inner = {k: value.base if is_descriptor(value) else value for k, value in arguments.items()}
    return {name: value for name, value in inner.items() if hasattr(value, "data_ptr")}


def tune(
    function: Any,
    arguments: Mapping[str, Any],
    launches: Sequence[Launch],
    prepare: Callable[[dict[str, Any]], None],
    circumstances: str,
    tolerance: Mapping[str, float],
) -> tuple[int, Json]:
    """Returns the winner's position, and how many nodes of each kind have run.

    `arguments` are those that are passed, and `prepare` may change copies of them. The copies of
    an earlier call are used again only if its `circumstances` were the same.
    """
    tensors = tensors_among(arguments)
    # A tensor that is passed twice is one buffer, which is named after its longest view.
    longest = {t.data_ptr(): name for name, t in sorted(tensors.items(), key=lambda p: _span(p[1]))}
    owners = {name: longest[tensor.data_ptr()] for name, tensor in tensors.items()}
    declared = {param.name: param.annotation_type for param in function.params}
    args = {
        name: _argument(name, tensors.get(name, value), declared[name])
        for name, value in arguments.items()
        if owners.get(name, name) == name
    }
    for name in launches[0].boxes:
        _describe(name, arguments[name], args[owners[name]])
    text = module_text(function, _changes(arguments, launches))
    layouts = [(tensor.shape, tensor.stride()) for tensor in tensors.values()]
    with _folder([text, args, layouts, circumstances]) as folder:
        if not (folder / "complete").exists():
            flat = {name: _flat(tensors[name]).clone() for name in longest.values()}
            views = {name: _like(flat[owners[name]], tensor) for name, tensor in tensors.items()}
            for name in launches[0].boxes:
                base, views[name] = views[name], copy.copy(arguments[name])
                views[name].base = base
            prepare({**arguments, **views})
            for name, whole in flat.items():
                whole.view(sys.modules["torch"].uint8).cpu().numpy().tofile(folder / f"{name}.bin")
            (folder / "complete").touch()
        (folder / "kernel.py").write_text(text, encoding="utf-8")
        passed = {name: owners.get(name, name) for name in arguments}
        target = {
            "source": "kernel.py",
            "macros": [],
            "args": list(args.values()),
            "launches": [_launch(at, launch, passed) for at, launch in enumerate(launches)],
            "check": {name: {"equal_nan": True, **tolerance} for name in longest.values()},
            "tune": {"params": {"config": list(range(len(launches)))}, "strategy": "exhaustive"},
        }
        cards = [tensor.device.index for tensor in tensors.values() if tensor.is_cuda]
        return _by_majority(folder, target, launches, [f"--device={card}" for card in cards[:1]])


def _changes(arguments: Mapping[str, Any], launches: Sequence[Launch]) -> Changes:
    constants = [pair for launch in launches for pair in launch.constants.items()]
    functions = {name: value for name, value in constants if is_function(value)}
    for name, value in constants:
        if name in functions and value is not functions[name]:
            raise Error(f"`{name}` is a function, so all configs must have the same one")
    tensors = {name: value for name, value in arguments.items() if hasattr(value, "data_ptr")}
    masks = {name: "*u1" for name, tensor in tensors.items() if str(tensor.dtype) == "torch.bool"}
    unaligned = [name for name, tensor in tensors.items() if tensor.data_ptr() % 16]
    return Changes({name: "constexpr" for name, _ in constants} | masks, functions, unaligned)


def _by_majority(
    folder: Path, target: Json, launches: Sequence[Launch], options: list[str]
) -> tuple[int, Json]:
    """Takes one config's outputs as the answer. That counts only if most of the others agree."""
    trusted = folder / "reference"
    last = trusted.read_text(encoding="utf-8") if trusted.exists() else None
    waiting = sorted(range(len(launches)), key=lambda at: launches[at].label != last)
    failure, nodes = Error("no config can run"), Counter[str]()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    answers = 0
    while waiting and answers < MOST_ANSWERS:
        reference = waiting.pop(0)
        manifest = {"kernel": {ENTRY: target | {"reference": {"params": {"config": reference}}}}}
        (folder / "graphrun.json").write_text(json.dumps(manifest), encoding="utf-8")
        arguments = ["graphrun.json", "--no-history", *options]
        with warnings.catch_warnings():
            # That other program is this one, which only waits.
            warnings.filterwarnings("ignore", ".*another program had the GPU open")
            # That is true of every input.
            warnings.filterwarnings("ignore", "(?s).*the unchanged buffer would pass")
            outcome = _process.make(folder, arguments, quiet=True, variables={"PATH": path})
        nodes.update({kind: counts["ran"] for kind, counts in outcome.get("nodes", {}).items()})
        if not outcome["ok"]:
            failure = Error(_process.failures(outcome))
            continue
        results = json.loads((folder / "results" / ENTRY / "results.json").read_bytes())
        trials = {trial["params"]["config"]: trial for trial in results["trials"]}
        valid = [at for at, trial in trials.items() if trial["status"] == "ok"]
        wrong = [at for at, trial in trials.items() if trial["status"] == "wrong"]
        if len(valid) > len(wrong):
            for at, trial in trials.items():
                if trial["status"] not in ("ok", "skipped"):
                    warnings.warn(f"{launches[at].label} is left out: {trial['log']}", stacklevel=2)
            if not results["checked"]:
                warnings.warn("on these tensors, a wrong config could pass too", stacklevel=2)
            trusted.write_text(launches[reference].label, encoding="utf-8")
            return results["best"][0]["params"]["config"], dict(nodes)
        failure = WrongAnswer(
            f"no answer has a majority: {len(wrong)} configs disagree with "
            f"{launches[reference].label}, such as {launches[wrong[0]].label}. If that is only "
            f"rounding, give `atol` and `rtol`.\n{trials[wrong[0]]['log']}"
        )
        waiting, answers = [at for at in waiting if at in wrong], answers + 1
    raise failure


def _span(tensor: Any) -> int:
    """The elements from a tensor's first to its last, with any gaps."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return int(last + 1) if tensor.numel() else 0


def _flat(tensor: Any) -> Any:
    return tensor.detach().as_strided([_span(tensor)], [1])


def _like(flat: Any, tensor: Any) -> Any:
    return flat.view(tensor.dtype).as_strided(tensor.shape, tensor.stride())


def _argument(name: str, value: Any, declared: str) -> Json:
    if isinstance(value, int | float):
        usual = "f32" if isinstance(value, float) else "i32" if -(2**31) <= value < 2**31 else "i64"
        # JSON has no infinity and no NaN.
        number = value if abs(value) < 1e39 else f"float('{value}')"
        return {"name": name, "type": declared.replace("fp", "f") or usual, "value": number}
    if str(value.dtype) not in TYPES:
        raise Error(f"graphrun cannot tune with `{name}`, whose type is {value.dtype}")
    # Nothing says which tensors the function writes, so each is restored and compared.
    content = {"file": f"{name}.bin", "raw": True, "access": "inout"}
    return {"name": name, "type": TYPES[str(value.dtype)], "shape": [_span(value)], **content}


def _describe(name: str, descriptor: Any, buffer: Json) -> None:
    """Gives a buffer the shape of a descriptor over it, from which graphrun makes the tensor map."""
    shape = [int(size) for size in descriptor.shape]
    is_dense = list(descriptor.strides) == [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    is_plain = descriptor.padding == "zero" and not getattr(descriptor, "round_f32_to_tf32", False)
    if not (is_dense and is_plain and buffer["shape"] in (shape, [math.prod(shape)])):
        raise Error(
            f"graphrun cannot tune with the descriptor `{name}`; it takes only one that "
            "spans a whole contiguous tensor, and has Triton's default options"
        )
    buffer["shape"] = shape


def _launch(position: int, launch: Launch, passed: Mapping[str, str]) -> Json:
    def argument(name: str, owner: str) -> str | Json:
        box = launch.boxes.get(name)
        return {"name": name, "tensor_map": owner, "box": box} if box else owner

    return {
        "if": f"config == {position}",
        "entry": ENTRY,
        "grid": [int(size) for size in launch.grid],
        "args": [argument(*pair) for pair in passed.items()],
        "defines": defines(launch.constants),
    }


@contextmanager
def _folder(call: Any) -> Iterator[Path]:
    """The project for calls of one form. It keeps the first call's tensors, so that a later process
    finds its trials in the store, although its own tensors hold other numbers."""
    parent = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "graphrun-autotune")
    folder = parent / hashlib.sha256(json.dumps(call).encode()).hexdigest()[:24]
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _trim(parent)
        folder.mkdir(exist_ok=True)
        try:
            yield folder
        finally:
            # The results hold each tensor once more, and the store can bring them back.
            shutil.rmtree(folder / "results", ignore_errors=True)


def _trim(parent: Path) -> None:
    room = MOST_BYTES
    for path in sorted(parent.glob("*.lock"), key=lambda path: -path.stat().st_mtime):
        with open(path) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            room -= sum(file.stat().st_size for file in path.with_suffix("").glob("*.bin"))
            if room < 0:
                shutil.rmtree(path.with_suffix(""), ignore_errors=True)
