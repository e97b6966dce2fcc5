"""`autotune`, which takes the place of Triton's decorator of that name."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

# These steer Triton's own benchmark.
TIMING_OPTIONS = {"warmup", "rep", "use_cuda_graph", "do_bench", "post_hook"}


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    *,
    cache_results: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
    **timing: Any,
) -> Callable[[Any], Any]:
    """Tunes a `@triton.jit` function at its first call with each value of `key`.

    The configs run on copies of the tensors. Only one whose outputs agree with those of most others,
    within `atol` and `rtol`, can win.
    """
    from ._autotuner import Autotuner

    if unknown := timing.keys() - TIMING_OPTIONS:
        raise TypeError(f"autotune() got an unexpected keyword argument {min(unknown)!r}")
    for name in [*timing, *([] if cache_results else ["cache_results"])]:
        warnings.warn(f"graphrun times and stores in its own way, so drop `{name}`", stacklevel=2)
    given = {"atol": atol, "rtol": rtol}
    return lambda function: Autotuner(
        function,
        {name: value for name, value in given.items() if value is not None},
        configs=list(configs),
        key=key,
        prune_configs_by=prune_configs_by,
        reset_to_zero=reset_to_zero,
        restore_value=restore_value,
        pre_hook=pre_hook,
    )
