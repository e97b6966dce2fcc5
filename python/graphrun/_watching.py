"""Launches tuned CUDA variants in the caller's process, where its observers can watch them."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from ctypes import c_void_p
from typing import Any

import numpy as np

from . import _arrays
from ._cuda import Cuda
from ._driver import library
from ._errors import Error
from ._process import Json
from ._space import Config

# A continuous observer sees at most this many launches, so that a tiny kernel cannot stall it.
MOST_LAUNCHES = 1_000_000


class Card(Cuda):
    def wait(self) -> None:
        with self._entered():
            if error := library("CUDA", "libcuda.so.1").cuCtxSynchronize():
                raise Error(f"a launch for the observers has failed with CUDA error {error}")

    @contextmanager
    def loaded(
        self, ptx: str, described: Json, arguments: Sequence[tuple[Json, Any]]
    ) -> Iterator[Callable[[], None]]:
        """Gives a function that enqueues one launch. A profiler needs the context to be current."""
        with ExitStack() as stack:
            stack.enter_context(self._entered())
            if not (module := self.load([ptx.encode()], True, b"", "")):
                raise Error("the driver refuses the kernel's PTX; update it, or use an older NVRTC")
            stack.callback(library("CUDA", "libcuda.so.1").cuModuleUnload, c_void_p(module))
            buffers: list[int] = []
            slots: dict[str, int] = {}
            passed: list[tuple[str, Any]] = [("local", described["shared_bytes"])]
            for entry, array in arguments:
                name, kind = entry["name"], entry["kind"]
                if kind == "value":
                    passed.append(("value", array.tobytes()))
                    continue
                slots[name] = len(buffers)
                buffers.append(self.allocate(array.nbytes))
                stack.callback(self.free, buffers[-1])
                if array.size:
                    self.upload(buffers[-1], np.ravel(array, _arrays.memory_order(array)))
                if kind == "symbol":
                    copy = {"do": "symbol", "program": module, "symbol": name}
                    copy |= {"from": ("buffer", name), "bytes": array.nbytes}
                    self.run([self.prepare(copy, slots)], buffers, self.queue)
                else:
                    passed.append(("buffer", name))
            launch = described | {"do": "launch", "program": module, "arguments": passed}
            launch |= {"cluster": None, "cooperative": False, "starts_early": False}
            launch["entry"] = entry_symbol(ptx, described["entry"])
            yield functools.partial(self.run, [self.prepare(launch, slots)], buffers, self.queue)


def entry_symbol(ptx: str, name: str) -> str:
    """The name that the compiler has given to a kernel."""
    plain = name.partition("<")[0].rpartition("::")[2].strip()
    listed: list[str] = re.findall(r"\.entry\s+([\w$]+)", ptx)
    mangled = re.compile(rf"_Z(.*\D)?{len(plain)}{re.escape(plain)}")
    found = [symbol for symbol in listed if symbol == plain or mangled.match(symbol)]
    if len(found) != 1:
        raise Error(f"observers need one kernel named {plain}, and the source has {len(found)}")
    return found[0]


class Device:
    """Stands for Kernel Tuner's back end, whose handles belong to another library."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"an observer asks for dev.{name}, and graphrun gives only dev.name")


class Watch:
    """Calls the observers' methods around launches, in Kernel Tuner's order."""

    def __init__(self, observers: Sequence[Any], card: Card, iterations: int) -> None:
        self._observers, self._card, self._iterations = observers, card, iterations
        for observer in observers:
            observer.register_device(Device(card.name))

    def values(self, config: Config, launch: Callable[[], None], time_ms: float) -> Json:
        values: Json = {}
        for observer in self._observers:
            observer.register_configuration(dict(config))
        # A profiler slows the launch that it watches, so no other observer may see that one.
        for observer in filter(_is_profiler, self._observers):
            observer.before_start()
            launch()
            self._card.wait()
            observer.after_finish()
            values |= observer.get_results()
        if others := [observer for observer in self._observers if not _is_profiler(observer)]:
            for _ in range(self._iterations):
                self._show(others, launch, 1)
            for observer in others:
                values |= observer.get_results()
        for observer in self._observers:
            if continuous := getattr(observer, "continuous_observer", None):
                continuous.results = values | {"time": time_ms}
                count = math.ceil(continuous.continuous_duration * 1e3 / max(time_ms, 1e-6))
                self._show([continuous], launch, min(count, MOST_LAUNCHES))
                values |= continuous.get_results()
        return values

    def _show(self, observers: Sequence[Any], launch: Callable[[], None], count: int) -> None:
        def finish() -> None:
            for _ in range(count - 1):
                launch()
            self._card.wait()

        self._card.wait()
        for observer in observers:
            observer.before_start()
        launch()
        for observer in observers:
            observer.after_start()
        with ThreadPoolExecutor(1) as pool:
            finished = pool.submit(finish)
            while not finished.done():
                for observer in observers:
                    observer.during()
                wait([finished], 1e-4)
            finished.result()
        for observer in observers:
            observer.after_finish()


def _is_profiler(observer: Any) -> bool:
    return any(kind.__name__ == "PrologueObserver" for kind in type(observer).__mro__)
