"""What `autotune` makes of a Triton function. Importing this module needs Triton."""

# Triton has no annotations.
# mypy: allow-subclassing-any

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from triton.runtime.autotuner import Autotuner as TritonAutotuner
from triton.runtime.autotuner import Heuristics

from ._process import Json
from ._triton_project import Launch, is_descriptor, is_passed, tensors_among, tune
from ._triton_source import defines


class Autotuner(TritonAutotuner):
    """Triton's own tuner, with graphrun's choice in place of its benchmark."""

    def __init__(self, function: Any, tolerance: Mapping[str, float], **options: Any) -> None:
        super().__init__(function, function.arg_names, **options)
        self.tolerance = tolerance
        self.nodes: Json = {}
        """For each kind of node, how many ran in the latest tuning."""
        self._chosen: dict[tuple[Any, ...], tuple[Any, dict[str, Any]]] = {}

    def run(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args), **kwargs)
        types = [value.dtype for value in named.values() if hasattr(value, "dtype")]
        key = (*map(named.get, self.keys), *types)
        if key not in self._chosen:
            self.cache[key] = config = self._choose(named, args, kwargs)
            self._chosen[key] = config, config.all_kwargs()
        self.best_config, options = self._chosen[key]
        if self.best_config.pre_hook:
            self.best_config.pre_hook(named | options)
        return self.fn.run(*args, **kwargs, **options)

    def _choose(self, named: dict[str, Any], args: Any, kwargs: dict[str, Any]) -> Any:
        self.nargs = dict(zip(self.arg_names, args))
        configs = self.prune_configs(kwargs) if len(self.configs) > 1 else self.configs
        # The tensors must not be kept alive.
        self.nargs.clear()
        if len(configs) == 1:
            return configs[0]
        layers = [self.fn]
        while isinstance(layers[-1], Heuristics):
            layers.append(layers[-1].fn)
        function = layers.pop()
        defaults = {param.name: param.default for param in function.params if param.has_default}
        given = defaults | {k: value for k, value in named.items() if k not in ("grid", "warmup")}
        tuned = {name for config in configs for name in config.kwargs}
        tuned.update(*(layer.values for layer in layers))
        variable = [param.name for param in function.params if not param.is_constexpr]
        passed = {k: given[k] for k in variable if k not in tuned and is_passed(given.get(k))}
        descriptors = {name: value for name, value in passed.items() if is_descriptor(value)}

        def launch(config: Any) -> Launch:
            values = given | config.all_kwargs()
            # A config's hook is where scripts set the block shapes of their descriptors.
            if descriptors and config.pre_hook:
                config.pre_hook(values)
            boxes = {name: [*map(int, one.block_shape)] for name, one in descriptors.items()}
            for name, rule in (pair for layer in layers for pair in layer.values.items()):
                values[name] = rule(values)
            grid = named["grid"](values) if callable(named["grid"]) else named["grid"]
            constants = {name: value for name, value in values.items() if name not in passed}
            return Launch(f"the config {config}", grid, constants, boxes)

        def prepare(copies: dict[str, Any]) -> None:
            for config in configs:
                values = given | copies | config.all_kwargs()
                if config.pre_hook:
                    config.pre_hook(values)
                self.pre_hook(values, reset_only=True)

        launches = [launch(config) for config in configs]
        fixed = defines({name: value for name, value in given.items() if name not in passed})
        same = (fixed, self.reset_to_zero, any(config.pre_hook for config in configs))
        with ThreadPoolExecutor() as threads:
            # Triton's first compilation in a process takes seconds, whatever it compiles.
            threads.submit(self._warm_up, args, kwargs | configs[-1].all_kwargs(), passed)
            winner, self.nodes = tune(
                function, passed, launches, prepare, repr(same), self.tolerance
            )
        self.pre_hook(given | configs[winner].all_kwargs(), reset_only=True)
        return configs[winner]

    def _warm_up(self, args: Any, kwargs: dict[str, Any], passed: Mapping[str, Any]) -> None:
        """Has Triton compile and load a config, without a launch. A failure is the tuning's to report."""
        tensors = list(tensors_among(passed).values())
        with sys.modules["torch"].cuda.device_of(tensors[0]):
            self.fn.run(*args, **kwargs | {"warmup": True})[1, 1, 1]
