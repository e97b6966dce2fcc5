"""Tunes a function of host code, which returns its own time, as a `[program]` target."""

import hashlib
import json
import os
import shutil
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays
from ._arguments import Arguments
from ._errors import Error
from ._kernel import Kernel
from ._process import Json
from ._settings import budget
from ._space import Config

RUNNER = Path(__file__).with_name("_host_runner.py")
# Kernel Tuner's default tolerances.
ATOL, RTOL = 1e-6, 1e-5
TOOLKITS = ("/usr/local/cuda", "/opt/cuda")


class HostProgram:
    """Each configuration has a source of its own, whose digest is the target's one parameter."""

    def __init__(self, kernel: Kernel, configs: Sequence[Config], folder: Path) -> None:
        self._kernel, self._first, self._folder = kernel, configs[0], folder
        self._is_cuda = any(map(kernel.needs_nvcc, configs))
        self._suffix = "cu" if self._is_cuda else "cc"
        self.configs: dict[str, Config] = {}
        for config in configs:
            text = f"// {json.dumps(str(config))}\n{kernel.host_text(config)}"
            name = f"v{hashlib.sha256(text.encode()).hexdigest()[:16]}"
            (folder / f"{name}.{self._suffix}").write_text(text, encoding="utf-8")
            self.configs[name] = config

    def manifest(self, request: Json, arguments: Arguments, compiler: str | None) -> Json:
        """The program that does what `request` would ask of a kernel."""
        if request["objective"] != {"name": "time_ms", "goal": "min"} or request["observed"]:
            raise NotImplementedError("host code is tuned for the least time, with no observers")
        entries = arguments.describe(self._first, self._folder)
        passed = [_passed(entry, value) for entry, value in zip(entries, arguments.values)]
        (self._folder / "arguments.json").write_text(json.dumps(passed), encoding="utf-8")
        shutil.copy(RUNNER, self._folder / "run.py")
        outputs = [each["output"] for each in passed if each["output"]]
        checks = {
            entry["name"]: {"file": entry["answer"]["file"]} | _tolerance(value, request["atol"])
            for entry, value in zip(entries, arguments.values)
            if "answer" in entry
        }
        if request["judge"]:
            checks = {outputs[0]: {"run": request["judge"]}}
        source = f"{{variant}}.{self._suffix}"
        program = {
            "inputs": [source, "run.py", "arguments.json", *(each["file"] for each in passed)],
            "build": self._build(source, compiler, request),
            "run": [sys.executable, "-I", "-S", "run.py", self._kernel.name],
            "outputs": outputs,
            "measurements": "time.json",
            "check": checks,
            "timing": {"warmup": 0, "repeats": request["iterations"]},
            "audit": request["audit"],
            "tune": self._search(request),
        }
        return {"program": {request["name"]: program}}

    def _build(self, source: str, compiler: str | None, request: Json) -> list[str]:
        # As in Kernel Tuner, g++ gives way to nvcc for CUDA.
        compiler = "nvcc" if self._is_cuda and compiler in (None, "g++") else compiler or "g++"
        relocatable = "-Xcompiler=-fPIC" if Path(compiler).name == "nvcc" else "-fPIC"
        options = [*request["options"], *(f"-I{folder}" for folder in request["include"])]
        options += ["-lOpenCL"] if "CL/cl.h" in self._kernel.text(self._first) else []
        if compiler == "nvcc":
            compiler, *libraries = _nvcc()
            options += libraries
        return [compiler, "-shared", relocatable, source, *options, "-o", "kernel.so"]

    def _search(self, request: Json) -> Json:
        search = {"params": {"variant": list(self.configs)}, "seed": request["seed"]}
        if request["strategy"] == "guided" or request["starts"]:
            warnings.warn("host code is searched in order or at random, without x0", stacklevel=2)
        search["strategy"] = "exhaustive" if request["strategy"] == "exhaustive" else "random"
        trials = budget(request, len(self.configs))
        if request["seconds"] and trials < len(self.configs):
            raise NotImplementedError(
                "host code takes a time_limit or a number of trials, not both"
            )
        return search | (
            {"seconds": request["seconds"]} if request["seconds"] else {"budget": trials}
        )


def _nvcc() -> list[str]:
    """The nvcc on the PATH, or else that of a toolkit or a wheel, with the options that it needs."""
    names = ("CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX")
    roots = [*filter(None, map(os.environ.get, names)), sys.prefix, *TOOLKITS]
    places = ("bin/nvcc", "lib/python3*/*-packages/nvidia/cu*/bin/nvcc")
    others = (file for root in roots for place in places for file in sorted(Path(root).glob(place)))
    on_path = shutil.which("nvcc")
    if not (found := on_path or next(others, None)):
        raise Error(
            "host code with CUDA needs nvcc; put it on the PATH, set CUDA_HOME, or run: "
            "pip install nvidia-cuda-nvcc nvidia-cuda-cccl"
        )
    # The nvcc of a wheel looks for the runtime in lib64, which the wheel does not have.
    libraries = Path(found).resolve().parents[1] / "lib"
    options = [f"-L{libraries}"] if (libraries / "libcudart_static.a").exists() else []
    return ["nvcc" if on_path else str(Path(found).absolute()), *options]


def _passed(entry: Json, value: Any) -> Json:
    """What the runner needs to know about an argument."""
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"host code takes NumPy's arrays and scalars, not a {type(value).__name__}")
    is_scalar = entry["kind"] == "value"
    dtype: Any = value.dtype
    return {
        "file": entry["content"]["file"],
        "bytes": value.nbytes,
        "scalar": np.ctypeslib.as_ctypes_type(dtype).__name__ if is_scalar else None,
        "is_pinned": _arrays.is_pinned(value),
        "output": f"{entry['name']}.npy" if entry["is_output"] else None,
    }


def _tolerance(value: Any, atol: float | None) -> Json:
    if value.dtype.kind not in "fc":
        return {"atol": atol or 0, "rtol": 0}
    return {"atol": ATOL if atol is None else atol, "rtol": RTOL, "equal_nan": True}
