"""Works out each configuration's source, defines and launch."""

import hashlib
import math
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ._process import Json
from ._space import Config, evaluate, substitute

Source = str | os.PathLike[str] | Callable[[Config], str]
LANGUAGES = {"opencl": "opencl", "c": "c"} | dict.fromkeys(
    ["cuda", "cupy", "nvcuda", "pycuda"], "cuda"
)
BLOCK_SIZE_NAMES = ("block_size_x", "block_size_y", "block_size_z")
USUAL_BLOCK = (256, 1, 1)
NEEDS_NVCC = re.compile(r"__global__|threadIdx|<<<|#\s*include\s*<cuda|cudaMemcpy")


@dataclass
class Kernel:
    name: str
    source: Source
    problem_size: Any
    grid_divisors: Sequence[Any]
    block_size_names: Sequence[str] | None
    defines: Mapping[str, Any] | None
    smem_args: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        # Where includes are looked for. The first source includes any further ones.
        self.folders: list[Path] = []
        sources = self.source if isinstance(self.source, list | tuple) else [self.source]
        self._has_cuda_file = any(str(source).endswith(".cu") for source in sources)
        if isinstance(self.source, list | tuple):
            self.source, *others = self.source
            if any(callable(other) or not os.path.isfile(other) for other in others):
                raise ValueError("in kernel_source, every entry after the first must be a file")
            self.folders = [Path(other).absolute().parent for other in others]
        if other := set(self.smem_args or {}) - {"size"}:
            raise NotImplementedError(f"smem_args can have only 'size', and has {min(other)!r}")
        if isinstance(self.block_size_names, str) or len(self.block_size_names or []) > 3:
            raise ValueError("block_size_names must be a list of at most three names")
        for name in self.defines or {}:
            if not name.isidentifier():
                raise ValueError(f"defines has {name!r}, which is not the name of a macro")
        self._text, self.path = "", None
        if not callable(self.source):
            self._text = os.fspath(self.source)
            if not re.search(r"[\n;{]", self._text):
                self.path = Path(self._text).absolute()
                self.folders.insert(0, self.path.parent)
                self._text = self.path.read_text(encoding="utf-8-sig", errors="replace")

    def text(self, config: Config) -> str:
        return self.source(dict(config)) if callable(self.source) else self._text

    def language(self, lang: str | None, config: Config) -> str:
        if lang is not None:
            if lang.lower() not in LANGUAGES:
                raise NotImplementedError(f"lang={lang!r} is not supported; use CUDA, OpenCL or C")
            return LANGUAGES[lang.lower()]
        text = self.text(config)
        if "__global__" in text:
            return "cuda"
        return "opencl" if re.search(r"\b(__)?kernel\b", text) else "c"

    def sizes(self, config: Config) -> list[int]:
        """The problem's size along each of three axes."""
        given = (
            self.problem_size(dict(config)) if callable(self.problem_size) else self.problem_size
        )
        sizes = [int(evaluate(size, config)) for size in (given if np.ndim(given) else [given])]
        if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
            raise ValueError(f"problem_size must give one to three sizes, and gives {sizes}")
        return [*sizes, 1, 1][:3]

    def _launch(self, config: Config) -> tuple[list[int], list[int], Config]:
        """The grid, the block and the defines."""
        names = self._block_size_names(config)
        block = [int(config.get(name, usual)) for name, usual in zip(names, USUAL_BLOCK)]
        grid = []
        for axis, size, name, given in zip("xyz", self.sizes(config), names, self.grid_divisors):
            # Only a parameter divides by default, and the usual block does not.
            divisor = _divisor(config.get(name, 1) if given is None else given, config)
            if divisor <= 0:
                raise ValueError(f"the grid's divisor along {axis} is {divisor} with {config}")
            grid.append(math.ceil(size / divisor))
        if self.defines is None:
            defines = {f"grid_size_{axis}": size for axis, size in zip("xyz", grid)}
            defines |= dict(zip(names, block)) | config | {"kernel_tuner": 1}
        else:
            defines = {name: _defined(value, config) for name, value in self.defines.items()}
        return grid, block, defines

    def needs_nvcc(self, config: Config) -> bool:
        """Whether host code is CUDA. Its kernels may all be in the files that it includes."""
        return self._has_cuda_file or bool(NEEDS_NVCC.search(self.text(config)))

    def host_text(self, config: Config) -> str:
        """The source of a function of host code, with its defines."""
        defines = self._launch(config)[2]
        text = self.text(config)
        # The kernels that the text includes may need the constants too.
        language = "cuda" if self.needs_nvcc(config) else "c"
        body = text if 'extern "C"' in text else f'extern "C" {{\n#line 1\n{text}\n}}'
        body = _with_unrolling(body, defines, language)
        lines = [f"#define {name} {_as_c(value)}" for name, value in defines.items()]
        return "\n".join([*lines, "#line 1", body])

    def describe(self, config: Config, language: str, folder: Path) -> Json:
        """Writes the configuration's source to `folder`, and says how it is built and launched."""
        grid, block, defines = self._launch(config)
        text = _with_unrolling(self.text(config), defines, language)
        file = self.path.name if self.path else f"kernel.{'cu' if language == 'cuda' else 'cl'}"
        path = Path(
            file
            if text == self._text
            else f"{hashlib.sha256(text.encode()).hexdigest()[:12]}/{file}"
        )
        if not (folder / path).exists():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        return {
            "source": str(path),
            "entry": substitute(self.name, config, _as_c),
            "defines": [(name, _as_c(value)) for name, value in defines.items()],
            "global": [groups * side for groups, side in zip(grid, block)],
            "local": block,
            "shared_bytes": int(evaluate((self.smem_args or {}).get("size", 0), config)),
        }

    def warn_about_block_sizes(self, params: Config) -> None:
        for name in self.block_size_names or []:
            if name not in params:
                warnings.warn(f"block_size_names has {name!r}, which is no parameter", stacklevel=3)
        if not self.block_size_names and params.keys().isdisjoint(self._block_size_names(params)):
            warnings.warn(
                f"no parameter is a block size, so each block has {USUAL_BLOCK[0]} threads, and "
                "problem_size counts blocks unless grid_div_x is given; "
                "add block_size_x to tune_params, or give block_size_names",
                stacklevel=3,
            )

    def _block_size_names(self, config: Config) -> list[str]:
        """The name of the block's side along each of three axes."""
        if self.block_size_names:
            return [*self.block_size_names, *BLOCK_SIZE_NAMES[len(self.block_size_names) :]]
        respelt = {name.lower(): name for name in config if name not in BLOCK_SIZE_NAMES}
        return [respelt.get(name, name) for name in BLOCK_SIZE_NAMES]


def _divisor(rule: Any, config: Config) -> Any:
    """A list stands for its product, and an expression is rounded down before it is multiplied."""
    if isinstance(rule, str):
        return int(evaluate(rule, config))
    if np.iterable(rule):
        return math.prod(_divisor(factor, config) for factor in rule)
    return evaluate(rule, config)


def _defined(value: Any, config: Config) -> Any:
    if isinstance(value, str):
        return substitute(value, config, _as_c)
    return value(dict(config)) if callable(value) else value


def _as_c(value: Any) -> str:
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def _with_unrolling(text: str, defines: Config, language: str) -> str:
    """A factor of 0 leaves a loop's unrolling to the compiler. CUDA takes no macro in the pragma."""
    constants = ""
    for name in [name for name in defines if "loop_unroll_factor" in name]:
        if _as_c(defines[name]) == "0":
            text = re.sub(rf"#[ \t]*pragma[ \t]+unroll[ \t]+{re.escape(name)}\b", "", text)
        if language == "cuda":
            constants += f"constexpr int {name} = {defines.pop(name)};\n"
    return f"{constants}#line 1\n{text}" if constants else text
