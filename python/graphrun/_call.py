"""Hands one kernel and its arrays to the command, and collects the trials."""

import fcntl
import itertools
import json
import os
import re
import shlex
import shutil
import socket
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _process
from ._errors import CompileError, Error, WrongAnswer
from ._kernel import Kernel
from ._process import Json
from ._space import Config, label
from ._times import Times

# A judge is a command. This one passes the question on to the caller's `verify`.
JUDGE = """
import json, os, socket, sys
line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
line.sendall(json.dumps({"judge": os.getcwd()}).encode() + b"\\n")
sys.exit(int(not json.loads(line.makefile().readline())))
"""


@dataclass
class Call:
    kernel: Kernel
    configs: list[Config]
    arguments: Sequence[Any]
    cmem_args: Mapping[str, Any] | None
    lang: str | None
    device: int
    platform: int
    compiler_options: Sequence[str] | None
    quiet: bool
    # The fields of the request that steer the search and the timing.
    settings: Json
    # The expected value of each argument, or None. With `verify`, any value marks an output.
    answer: Sequence[Any] | None = None
    atol: float | None = None
    verify: Callable[[list[NDArray[Any] | None]], bool] | None = None
    objective: Callable[[Config, float], float | None] = lambda config, time: time
    times: Times = field(init=False, default_factory=Times)
    _by_labels: dict[tuple[Any, ...], Config] = field(init=False)
    _arrays: dict[int, NDArray[Any]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self._by_labels = {tuple(map(label, config.values())): config for config in self.configs}

    def config(self, params: Json) -> Config:
        """The caller's own values for a trial's parameters."""
        return self._by_labels[tuple(params[name] for name in self.configs[0])]

    @contextmanager
    def run(self) -> Iterator[tuple[Json, Path]]:
        """Gives the command's outcome, and the folder of the results while it lasts."""
        language = self.kernel.language(self.lang, self.configs[0])
        with (
            _project() as folder,
            tempfile.TemporaryDirectory(dir="/tmp") as private,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            address = f"{private}/line"
            listener.bind(address)
            listener.listen(256)
            request = self._request(address, language, folder)
            (folder / "call.json").write_text(json.dumps(request), encoding="utf-8")

            def answer(question: Json) -> Any:
                if "variant" in question:
                    return self.kernel.describe(self.config(question["variant"]), language, folder)
                if "objective" in question:
                    return self.objective(self.config(question["objective"]), question["time"])
                return self._judge(Path(question["judge"]))

            arguments = ["call.json", *self._device_option(language)]
            outcome = _process.make(
                folder, ["--no-history", *arguments], self.quiet, self._follow, (listener, answer)
            )
            if not outcome["ok"]:
                raise Error(_process.failures(outcome))
            yield outcome, folder / "results" / request["name"]

    def outputs(self, folder: Path) -> list[NDArray[Any] | None]:
        """For each argument, its array after the launch, if the folder has it."""

        def load(position: int) -> NDArray[Any] | None:
            path = folder / f"argument_{position}.npy"
            if not path.exists():
                return None
            before = self._arrays[position]
            after: NDArray[Any] = np.load(path).view(before.dtype.newbyteorder("<"))
            return after.reshape(before.shape, order=_arrays.memory_order(before))

        return [load(position) for position in range(len(self.arguments))]

    def _judge(self, folder: Path) -> bool:
        assert self.verify
        outputs = self.outputs(folder / "out")
        if not (folder / ".impostor").exists():
            return self.verify(outputs)
        # graphrun tests the check with a wrong answer, so what `verify` says about that is no news.
        with suppress(Exception), redirect_stdout(None), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.verify(outputs)
        return False

    def _follow(self, event: Json) -> None:
        self.times.follow(event)
        if event["event"] == "trial":
            self._raise_for(event["trial"])

    def _raise_for(self, trial: Json) -> None:
        kind = {"compile": CompileError, "wrong": WrongAnswer}.get(trial["status"])
        if kind:
            cause = (
                "verify rejects the output"
                if self.verify and " rejects " in trial["log"]
                else trial["log"]
            )
            raise kind(f"{self.kernel.name} with {self.config(trial['params'])}:\n{cause}")

    def _request(self, address: str, language: str, folder: Path) -> Json:
        args = [self._argument(position, folder) for position in range(len(self.arguments))]
        if self.verify and not any(arg["is_output"] for arg in args):
            raise ValueError("verify would get no output; give answer an entry for an array")
        if language != "cuda" and (self.cmem_args or self.kernel.smem_args):
            raise ValueError("cmem_args and smem_args are for CUDA; in OpenCL, pass an argument")
        for name, value in (self.cmem_args or {}).items():
            file = _save(folder, f"symbol-{name}", _arrays.argument(value, f"cmem_args[{name!r}]"))
            args.append({"name": name, "kind": "symbol", "file": file, "is_output": False})
        # The command works in another folder, so the caller's folders are made absolute.
        options, include = [], [self.kernel.path.parent] if self.kernel.path else []
        words = iter(self.compiler_options or [])
        for word in words:
            if word.startswith("-I"):
                include.append(Path(word[2:].strip() or next(words, ".")).absolute())
            elif language == "cuda" and word.startswith("-D") and word.endswith('"'):
                # Kernel Tuner hands NVRTC these quotes, so the macro is a string.
                options.append(shlex.quote(word))
            else:
                options.append(word)
        return {
            "python_call": address,
            "name": re.sub(r"\W.*", "", self.kernel.name) or "kernel",
            "language": language,
            "problem": dict(zip("xyz", self.kernel.sizes(self.configs[0]))),
            "names": list(self.configs[0]),
            "points": list(self._by_labels),
            "options": options,
            "include": [str(path) for path in [*include, Path.cwd()]],
            "args": args,
            "judge": [sys.executable, "-I", "-S", "-c", JUDGE, address] if self.verify else None,
            "atol": None if self.atol is None else float(self.atol),
            "audit": False,
            "publishes": False,
            **self.settings,
        }

    def _argument(self, position: int, folder: Path) -> Json:
        name, value = f"argument_{position}", self.arguments[position]
        if type(value).__name__ == "LocalMemory":
            return {"name": name, "kind": {"local": value.size}, "is_output": False}
        array = self._arrays[position] = _arrays.argument(value, f"arguments[{position}]")
        is_array = not isinstance(value, np.generic)
        expected = None if self.answer is None else self.answer[position]
        entry = {
            "name": name,
            "kind": "array" if is_array else "value",
            "file": _save(folder, name, array),
            "is_output": is_array and (expected is not None or "publishes" in self.settings),
        }
        if expected is not None and not self.verify:
            expected = _arrays.on_host(expected)
            if not is_array or expected.size != array.size:
                raise TypeError(
                    f"answer[{position}] has {expected.size} elements, and must be like "
                    f"arguments[{position}], an array; give None for an argument that is no output"
                )
            if expected.dtype.kind in "fc" and np.isnan(expected).any():
                warnings.warn(
                    f"answer[{position}] has NaNs, which the output must have too", stacklevel=2
                )
            ordered = expected.reshape(array.shape).ravel(_arrays.memory_order(array))
            entry["answer"] = _save(folder, f"answer_{position}", ordered)
        return entry

    def _device_option(self, language: str) -> list[str]:
        """Device 0 of platform 0 is graphrun's usual choice, which GRAPHRUN_DEVICE can change."""
        if not self.device and not self.platform:
            return []
        if language == "cuda":
            return [f"--device={self.device}"]
        listed = enumerate(_process.devices())
        groups = itertools.groupby(listed, lambda numbered: numbered[1]["platform"])
        platforms = [list(devices) for _, devices in groups]
        try:
            return [f"--device={platforms[self.platform][self.device][0]}"]
        except IndexError:
            raise ValueError(
                f"there is no device {self.device} on platform {self.platform}"
            ) from None


def _save(folder: Path, name: str, array: NDArray[Any]) -> str:
    np.save(folder / f"{name}.npy", array.ravel(_arrays.memory_order(array)))
    return f"{name}.npy"


@contextmanager
def _project() -> Iterator[Path]:
    """An empty folder for one call. It is reused, since its `.graphrun` remembers the devices."""
    parent = Path(tempfile.gettempdir(), f"graphrun-python-{os.getuid()}")
    parent.mkdir(mode=0o700, exist_ok=True)
    if parent.lstat().st_uid != os.getuid():
        raise Error(f"{parent} belongs to another user; remove it, or set TMPDIR")
    for number in itertools.count():
        with open(parent / f"{number}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            folder = parent / str(number)
            folder.mkdir(exist_ok=True)
            _empty(folder)
            try:
                yield folder
            finally:
                _empty(folder)
            return


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if not path.is_dir():
            path.unlink()
        elif path.name != ".graphrun":
            shutil.rmtree(path)
