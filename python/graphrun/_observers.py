"""Takes Kernel Tuner's observers, and gives their values from graphrun's own measurements."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ._arguments import Outputs
from ._arrays import on_host
from ._process import Json
from ._space import Config

# graphrun's name for each value of an `NVMLObserver`. All come from its reading of the energy.
NVML = {
    "nvml_energy": "energy_j",
    "nvml_power": "power_w",
    "temperature": "temperature_c",
    "core_freq": "core_mhz",
    "mem_freq": "memory_mhz",
}


class Observers:
    def __init__(self, given: Iterable[Any] | None) -> None:
        # graphrun's name for each value that it measures.
        self.measured: dict[str, str] = {}
        # The observers that look at the outputs, and what they have said about each configuration.
        self.of_outputs: list[Any] = []
        self._seen: dict[str, Json] = {}
        # The observers that watch launches, and what they have said.
        self.of_launches: list[Any] = []
        self.watched: dict[str, Json] = {}
        for observer in given or []:
            is_factory = callable(observer) and (
                isinstance(observer, type) or not hasattr(observer, "get_results")
            )
            self._add(observer() if is_factory else observer)

    def names(self) -> list[str]:
        """The names of the values, as far as they are known yet."""
        keys = (seer.key for seer in self.of_outputs if hasattr(seer, "key"))
        return [*self.measured, *keys, *next(iter(self.watched.values()), {})]

    def setting(self) -> Json:
        return {
            "observed": list(self.measured.values()),
            "measures_energy": not NVML.keys().isdisjoint(self.measured),
        }

    def show(self, config: Config, answer: list[Any] | None, outputs: Outputs) -> None:
        """Shows the observers a configuration's outputs, unless they have seen them."""
        if repr(config) in self._seen:
            return
        arrays = answer and [None if right is None else on_host(right) for right in answer]
        seen = self._seen[repr(config)] = {}
        for observer in self.of_outputs:
            observer.register_configuration(dict(config))
            observer.process_output(arrays, outputs)
            seen |= observer.get_results()

    def values(self, config: Config, measured: Mapping[str, float]) -> Json:
        values: Json = {}
        for name, ours in self.measured.items():
            if ours not in measured:
                raise NotImplementedError(f"observers asks for {name}, which this device lacks")
            values[name] = int(measured[ours]) if name == "num_regs" else measured[ours]
        return values | self._seen.get(repr(config), {}) | self.watched.get(repr(config), {})

    def _add(self, observer: Any) -> None:
        kind = type(observer).__name__
        if kind == "RegisterObserver":
            self.measured["num_regs"] = "registers"
        elif kind == "NVMLObserver":
            self._add_nvml(observer)
        elif hasattr(observer, "process_output"):
            self.of_outputs.append(observer)
        elif hasattr(observer, "before_start"):
            self.of_launches.append(observer)
        else:
            raise NotImplementedError(
                f"observers has a {kind}, which watches neither launches nor outputs; remove it"
            )

    def _add_nvml(self, observer: Any) -> None:
        continuous = getattr(observer, "continuous_observer", None)
        names = [*observer.observables, *(continuous.observables if continuous else [])]
        for name in [*names, *(["save_all"] if observer.save_all else [])]:
            if name not in NVML:
                raise NotImplementedError(
                    f"observers asks for {name}, and graphrun measures only {', '.join(NVML)}"
                )
            self.measured[name] = NVML[name]
        if continuous and continuous.continuous_duration > 1:
            warnings.warn(
                "graphrun reads the energy for a second, whatever continuous_duration says",
                stacklevel=5,
            )
