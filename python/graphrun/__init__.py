"""Builds, runs, validates and tunes OpenCL and CUDA kernels, and never does the same work twice."""

from ._autotune import autotune
from ._errors import CompileError, Error, WrongAnswer
from ._projects import Run, best, make
from ._shipped import Shipped, load
from ._tuning import run_kernel, tune_kernel

__all__ = [
    "CompileError",
    "Error",
    "Run",
    "Shipped",
    "WrongAnswer",
    "autotune",
    "best",
    "load",
    "make",
    "run_kernel",
    "tune_kernel",
]
