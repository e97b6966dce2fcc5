"""Hands one kernel and its arrays to the command, and collects the trials."""

import fcntl
import itertools
import json
import logging
import os
import re
import shlex
import shutil
import socket
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _process
from ._arguments import Arguments, Outputs
from ._errors import CompileError, Error, WrongAnswer
from ._host import HostProgram
from ._kernel import Kernel
from ._observers import Observers
from ._process import Json
from ._space import Config, Space, label
from ._times import Times
from ._watching import Card, Watch

LOG = logging.getLogger("graphrun")

# A judge is a command. This one passes the question on to the caller's `verify` and observers.
JUDGE = """
import json, os, socket, sys
line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
line.sendall(json.dumps({"judge": os.getcwd(), "of": sys.argv[2:]}).encode() + b"\\n")
sys.exit(int(not json.loads(line.makefile().readline())))
"""


@dataclass
class Call:
    kernel: Kernel
    space: Space
    arguments: Arguments
    lang: str | None
    device: int
    platform: int
    compiler: str | None
    compiler_options: Sequence[str] | None
    quiet: bool
    # The fields of the request that steer the search and the timing.
    settings: Json
    atol: float | None = None
    verify: Callable[[list[Any] | None, Outputs], bool] | None = None
    observers: Observers = field(default_factory=lambda: Observers([]))
    objective: Callable[[Config], float | None] = lambda known: None
    jobs: int | None = None
    times: Times = field(init=False, default_factory=Times)
    _host: HostProgram | None = field(init=False, default=None)

    def config(self, params: Json) -> Config:
        """The caller's own values for a trial's parameters."""
        return self._host.configs[params["variant"]] if self._host else self.space.config(params)

    @contextmanager
    def run(self) -> Iterator[tuple[Json, Path]]:
        """Gives the command's outcome, and the folder of the results while it lasts."""
        self._language = self.kernel.language(self.lang, self.space.first)
        with (
            _project() as self._folder,
            tempfile.TemporaryDirectory(dir="/tmp") as private,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            address = f"{private}/line"
            listener.bind(address)
            listener.listen(256)
            request = content = self._request(address)
            if self._language == "c":
                self._host = HostProgram(self.kernel, self.space.listed(), self._folder)
                content = self._host.manifest(request, self.arguments, self.compiler)
            (self._folder / "call.json").write_text(json.dumps(content), encoding="utf-8")
            LOG.debug("request: %s", content)
            words = ["--no-history", "call.json", *self._device_option(self._language)]
            words += [f"--jobs={self.jobs}"] if self.jobs else []
            self._server = (listener, self._answer)
            outcome = _process.make(self._folder, words, self.quiet, self._follow, self._server)
            if not outcome["ok"]:
                raise Error(_process.failures(outcome))
            yield outcome, self._folder / "results" / request["name"]

    def outputs(self, config: Config, results: Path) -> Outputs:
        return self.arguments.outputs(config, self._folder, results)

    def watch(self, trials: list[Json], device_name: str) -> None:
        """Launches each trial's build again for the observers, while the folder lasts."""
        if not self.observers.of_launches:
            return
        chosen = os.environ.get("GRAPHRUN_DEVICE", "")
        card = Card(self.device or (int(chosen) if chosen.isdigit() else 0))
        if card.name != device_name:
            raise Error(f"the observers would watch {card.name}, not {device_name}; give device")
        watch = Watch(self.observers.of_launches, card, self.settings["iterations"])
        request = json.loads((self._folder / "call.json").read_text(encoding="utf-8"))
        words = ["--asm", f"--directory={self._folder}", "one.json", *self._device_option("cuda")]
        for trial in trials:
            config = self.config(trial["params"])
            # The other name keeps the command from showing the sweep's winner.
            params = [(name, [value]) for name, value in trial["params"].items()]
            space = {"params": params, "constraints": [], "has_tests": False}
            one = request | {"name": f"{request['name']}_watched", "space": space, "starts": []}
            (self._folder / "one.json").write_text(json.dumps(one), encoding="utf-8")
            ptx = _process.run("show", *words, server=self._server)["asm"]
            described = self.kernel.describe(config, "cuda", self._folder)
            with card.loaded(ptx, described, self.arguments.entries(config, self._folder)) as go:
                self.observers.watched[repr(config)] = watch.values(config, go, trial["time_ms"])

    def _answer(self, question: Json) -> Any:
        if "variant" in question:
            config = self.config(question["variant"])
            if not self.space.allows(config):
                return None
            args = self.arguments.describe(config, self._folder)
            return self.kernel.describe(config, self._language, self._folder) | {"args": args}
        if "count_allowed" in question:
            points = (dict(zip(self.space.params, point)) for point in question["count_allowed"])
            return sum(self.space.allows(self.config(point)) for point in points)
        if "list_allowed" in question:
            return [list(map(label, config.values())) for config in self.space.listed()]
        if "objective" in question:
            config, measured = self.config(question["objective"]), question["measured"]
            observed = self.observers.values(config, measured)
            return self.objective(config | observed | {"time": measured["time_ms"]})
        if "hashed" in question:
            for snapshot in self.arguments.snapshots:
                if snapshot.path == question["hashed"]:
                    snapshot.digest = question["digest"]
            return None
        config = self.config(json.loads(question["of"][0])) if question["of"] else self.space.first
        return self._judge(config, Path(question["judge"]))

    def _judge(self, config: Config, folder: Path) -> bool:
        """As in Kernel Tuner, any output passes if only observers look at it."""
        answer, outputs = self.arguments.answer_for(config), self.outputs(config, folder / "out")
        verify = self.verify or (lambda answer, outputs: True)
        if not (folder / ".impostor").exists():
            self.observers.show(config, answer, outputs)
            return verify(answer, outputs)
        # graphrun tests the check with a wrong answer, so what `verify` says about that is no news.
        with suppress(Exception), redirect_stdout(None), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return verify(answer, outputs)
        return False

    def _follow(self, event: Json) -> None:
        self.times.follow(event)
        if event["event"] != "trial":
            LOG.debug("%s", event)
            return
        trial = event["trial"]
        config = self.config(trial["params"])
        LOG.info(
            "%s: %s, %s ms %s", config, trial["status"], trial["time_ms"], trial.get("log", "")
        )
        if trial["status"] == "ok":
            # This refuses a missing measurement before the rest of the sweep is spent.
            self.observers.values(config, trial.get("metrics", {}))
        kind = {"compile": CompileError, "wrong": WrongAnswer}.get(trial["status"])
        if kind and not (self._host and "too much shared data" in trial["log"]):
            is_verdict = self.verify and " rejects " in trial["log"]
            cause = "verify rejects the output" if is_verdict else trial["log"]
            raise kind(f"{self.kernel.name} with {config}:\n{cause}")

    def _request(self, address: str) -> Json:
        language, is_judged = self._language, bool(self.verify or self.observers.of_outputs)
        self.arguments.may_share = language != "c"
        args = self.arguments.describe(self.space.first, self._folder)
        if is_judged and not any(arg["is_output"] for arg in args):
            raise ValueError(
                "verify and observers would get no output; give answer an entry for an array"
            )
        if language != "cuda" and (self.arguments.cmem_args or self.kernel.smem_args):
            raise ValueError("cmem_args and smem_args are for CUDA kernels; pass an argument")
        if language != "cuda" and self.observers.of_launches:
            raise NotImplementedError(
                f"observers has a {type(self.observers.of_launches[0]).__name__}, which can watch "
                "only CUDA kernels; use an NVMLObserver or an observer of outputs"
            )
        # The command works in another folder, so the caller's folders are made absolute.
        options, include = self._compiler_option(), list(self.kernel.folders)
        words = iter(self.compiler_options or [])
        for word in words:
            if word.startswith("-I"):
                include.append(Path(word[2:].strip() or next(words, ".")).absolute())
            elif language == "cuda" and word.startswith("-D") and word.endswith('"'):
                # Kernel Tuner hands NVRTC these quotes, so the macro is a string.
                options.append(shlex.quote(word))
            else:
                options.append(word)
        return {
            "python_call": address,
            "name": re.sub(r"\W.*", "", self.kernel.name) or "kernel",
            "language": language,
            "problem": dict(zip("xyz", self.kernel.sizes(self.space.first))),
            "space": self.space.setting(),
            "options": options,
            "include": [str(path) for path in [*include, Path.cwd()]],
            "judge": [sys.executable, "-I", "-S", "-c", JUDGE, address] if is_judged else None,
            "atol": None if self.atol is None else float(self.atol),
            "audit": False,
            "publishes": False,
            **self.observers.setting(),
            **self.settings,
        }

    def _compiler_option(self) -> list[str]:
        if self._language == "cuda" and self.compiler in ("nvcc", "nvrtc"):
            return [f"--compiler={self.compiler}"]
        if self._language != "c" and self.compiler:
            warnings.warn(f"compiler={self.compiler!r} has no effect on a kernel", stacklevel=2)
        return []

    def _device_option(self, language: str) -> list[str]:
        """Device 0 of platform 0 is graphrun's usual choice, which GRAPHRUN_DEVICE can change."""
        if not self.device and not self.platform:
            return []
        if language == "c":
            raise NotImplementedError("host code chooses its own device; leave out device")
        if language == "cuda":
            return [f"--device={self.device}"]
        listed = enumerate(_process.devices())
        groups = itertools.groupby(listed, lambda numbered: numbered[1]["platform"])
        platforms = [list(devices) for _, devices in groups]
        try:
            return [f"--device={platforms[self.platform][self.device][0]}"]
        except IndexError:
            raise ValueError(
                f"there is no device {self.device} on platform {self.platform}"
            ) from None


@contextmanager
def _project() -> Iterator[Path]:
    """An empty folder for one call. It is reused, since its `.graphrun` remembers the devices."""
    parent = Path(tempfile.gettempdir(), f"graphrun-python-{os.getuid()}")
    parent.mkdir(mode=0o700, exist_ok=True)
    if parent.lstat().st_uid != os.getuid():
        raise Error(f"{parent} belongs to another user; remove it, or set TMPDIR")
    for number in itertools.count():
        with open(parent / f"{number}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            folder = parent / str(number)
            folder.mkdir(exist_ok=True)
            _empty(folder)
            try:
                yield folder
            finally:
                _empty(folder)
            return


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if not path.is_dir():
            path.unlink()
        elif path.name != ".graphrun":
            shutil.rmtree(path)
