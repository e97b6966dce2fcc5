#!/usr/bin/env python3
"""Checks that imports point down each crate's layers, and that they form no circle of files.

A name that is imported through a re-export counts as an import of the file that defines it.
Tests may import anything. Usage: imports.py [CHECKOUT]
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of each layered crate, from the top. Folders in one string are on the same layer.
LAYERS = {
    "src": [
        "cli",
        "inspect",
        "ship",
        "make",
        "frontend",
        "targets",
        "sweep",
        "action",
        "recipe",
        "results",
        "input",
    ],
    "kernels/src": ["registry library", "worker", "backend", "source", "model", "system"],
}

NOT_CODE = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
TEST_FILES = ("tests.rs", "fuzz.rs")
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL | re.MULTILINE)
USE = re.compile(r"(\bpub(?:\(\w+\))? )?\buse ([^;]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")

Name = tuple[str, ...]


def leaves(tree: str) -> Iterator[tuple[str, Name]]:
    """Yields the local name and the whole path of each item in a `use` tree."""
    prefixes: list[Name] = [()]
    for text, delimiter in re.findall(r"([^{},]*)([{},]|$)", tree):
        written, _, alias = text.strip().partition(" as ")
        path = prefixes[-1] + tuple(
            part for part in written.split("::") if part not in ("", "self")
        )
        if delimiter == "{":
            prefixes.append(path)
        elif written:
            yield alias or path[-1], path
        if delimiter == "}":
            prefixes.pop()


class Module:
    """One source file, with the names that it brings into scope and the paths that it uses."""

    def __init__(self, file: Path) -> None:
        self.file = file
        code = INLINE_TESTS.sub("", NOT_CODE.sub("", file.read_text()))
        self.aliases: dict[str, Name] = {}
        self.used: list[Name] = []
        for public, tree in USE.findall(code):
            for alias, path in leaves(tree):
                self.aliases[alias] = path
                if not public:
                    self.used.append(path)
        body = USE.sub("", code)
        self.used += [tuple(path.split("::")) for path in PATH.findall(body)]
        words = set(re.findall(r"\w+", body))
        self.used += [path for name, path in self.aliases.items() if name in words]


class Crate:
    """The modules under one `src` folder, by their paths from the crate's root."""

    def __init__(self, folder: Path) -> None:
        self.modules: dict[Name, Module] = {}
        for file in sorted(folder.rglob("*.rs")):
            name = file.relative_to(folder).with_suffix("").parts
            is_parent = name[-1] == "mod" or name in [("lib",), ("main",)]
            self.modules[name[:-1] if is_parent else name] = Module(file)

    def resolve(self, start: Name, path: Name) -> Name | None:
        """Finds the module that defines the item at `path`. Other crates' items give None."""
        here = start
        for index, part in enumerate(path):
            if part == "crate":
                here = ()
            elif part == "super":
                here = here[:-1]
            elif (*here, part) in self.modules:
                here = (*here, part)
            elif self.modules[here].aliases.get(part, (part,))[0] != part:
                return self.resolve(here, self.modules[here].aliases[part] + path[index + 1 :])
            else:
                return here if index > 0 else None
        # The path names a module. Its items count where they are used.
        return None

    def imports(self, name: Name) -> set[Name]:
        found = (self.resolve(name, path) for path in self.modules[name].used)
        return {module for module in found if module is not None and module != name}


def faults(folder: Path, layers: list[str]) -> Iterator[str]:
    crate = Crate(folder)
    checked = (name for name, module in crate.modules.items() if module.file.name not in TEST_FILES)
    graph = {name: crate.imports(name) for name in checked}
    depth = {top: index for index, layer in enumerate(layers) for top in layer.split()}

    def shown(name: Name) -> str:
        return str(crate.modules[name].file)

    for name, imported in graph.items():
        if layers and name and name[0] not in depth:
            yield f"{shown(name)} is in no layer; move it, or add its folder to LAYERS"
        elif layers and name:
            for other in sorted(imported):
                if not other or depth.get(other[0], len(layers)) < depth[name[0]]:
                    yield f"{shown(name)} imports {shown(other)}, which is in a higher layer"
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle: list[Name] = error.args[1][::-1]
            yield "these files import each other: " + " -> ".join(map(shown, circle))
            graph[circle[-2]].remove(circle[-1])


def main() -> int:
    checkout = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folders = [checkout / "src", *sorted(checkout.glob("*/src"))]
    found = [
        fault
        for folder in folders
        for fault in faults(folder, LAYERS.get(folder.relative_to(checkout).as_posix(), []))
    ]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
