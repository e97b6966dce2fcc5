"""Builds, runs, validates and tunes OpenCL and CUDA kernels, and never does the same work twice."""

from ._errors import CompileError, Error, WrongAnswer
from ._projects import Run, best, make
from ._tuning import run_kernel, tune_kernel

__all__ = [
    "CompileError",
    "Error",
    "Run",
    "WrongAnswer",
    "best",
    "make",
    "run_kernel",
    "tune_kernel",
]
