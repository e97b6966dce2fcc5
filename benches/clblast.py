"""Runs CLBlast's SGEMM through its C interface, and runs CLBlast's tuner."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from ctypes import byref, c_float, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from harness import Failed, Missing
from operations import Array

ALL_DEVICES = c_uint64(0xFFFFFFFF)
DEVICE_NAME = 0x102B
COPY_FROM_HOST = c_uint64(1 << 5)
ROW_MAJOR = 101
NOT_TRANSPOSED = 111
MOST_HANDLES = 64


def library(name: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise Missing(name) from error


def find_device(opencl: ctypes.CDLL, name: str) -> tuple[int, int, c_void_p]:
    """Returns the index of a device's platform, the device's index there, and its handle."""
    platforms, count = (c_void_p * MOST_HANDLES)(), c_uint()
    opencl.clGetPlatformIDs(MOST_HANDLES, platforms, byref(count))
    for platform_index, platform in enumerate(platforms[: count.value]):
        devices, count = (c_void_p * MOST_HANDLES)(), c_uint()
        opencl.clGetDeviceIDs(c_void_p(platform), ALL_DEVICES, MOST_HANDLES, devices, byref(count))
        for index, device in enumerate(map(c_void_p, devices[: count.value])):
            text = ctypes.create_string_buffer(1024)
            opencl.clGetDeviceInfo(device, DEVICE_NAME, c_size_t(len(text)), text, None)
            if text.value.decode().strip() == name:
                return platform_index, index, device
    raise Missing(f"the OpenCL device {name}")


class Product:
    """The product of two square f32 matrices that stay on the device."""

    def __init__(self, device_name: str, a: Array, b: Array) -> None:
        self.clblast, self.opencl = library("libclblast.so.1"), library("libOpenCL.so.1")
        *_, device = find_device(self.opencl, device_name)
        context = self.create("clCreateContext", None, 1, byref(device), None, None)
        self.queue = self.create("clCreateCommandQueue", context, device, c_uint64(0))
        self.host, size = np.zeros_like(a), c_size_t(a.nbytes)
        self.buffers = [
            self.create("clCreateBuffer", context, COPY_FROM_HOST, size, array.ctypes)
            for array in (a, b, self.host)
        ]

    def create(self, name: str, *arguments: object) -> c_void_p:
        function = getattr(self.opencl, name)
        function.restype = c_void_p
        handle = function(*arguments, None)
        if handle is None:
            raise Failed(f"{name} failed")
        return c_void_p(handle)

    def run(self) -> None:
        """Computes the product, and returns when all of its launches have ended."""
        side = c_size_t(len(self.host))
        a, b, c = ((buffer, c_size_t(0), side) for buffer in self.buffers)
        shape = (ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, side, side, side)
        status = self.clblast.CLBlastSgemm(
            *shape, c_float(1), *a, *b, c_float(0), *c, byref(self.queue), None
        )
        if status or self.opencl.clFinish(self.queue):
            raise Failed(f"CLBlastSgemm failed with status {status}")

    def result(self) -> Array:
        whole = (c_size_t(0), c_size_t(self.host.nbytes), self.host.ctypes)
        self.opencl.clEnqueueReadBuffer(self.queue, self.buffers[2], 1, *whole, 0, None, None)
        return self.host


def tune(device_name: str, size: int, folder: Path, seconds: float) -> tuple[float, int]:
    """Runs the tuner, and returns its best GFLOP/s and the number of variants that it validated.

    The speed is that of the main kernel alone, without the transposes that a real call adds.
    """
    tuner = shutil.which("clblast_tuner_xgemm")
    if tuner is None:
        raise Missing("clblast_tuner_xgemm")
    platform, device, _ = find_device(library("libOpenCL.so.1"), device_name)
    options = {"platform": platform, "device": device, "m": size, "n": size, "k": size}
    command = ["stdbuf", "-oL", tuner]
    for name, value in options.items():
        command += [f"-{name}", str(value)]
    log = folder / "tuner.log"
    with log.open("w") as output, contextlib.suppress(subprocess.TimeoutExpired):
        # An OpenCL loader truncates OCL_ICD_FILENAMES in the process's environment, so pass
        # Python's copy of the environment.
        subprocess.run(
            command,
            cwd=folder,
            env=os.environ,
            stdout=output,
            stderr=output,
            timeout=seconds,
            check=False,
        )
    text = log.read_text()
    rates = [float(line.split("|")[-3]) for line in text.splitlines() if "results match" in line]
    if not rates:
        raise Failed(f"CLBlast's tuner validated nothing:\n{text[-1000:]}")
    return max(rates), len(rates)
