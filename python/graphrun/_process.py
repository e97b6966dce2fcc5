"""Runs the `graphrun` command, follows its events, and answers its questions."""

import importlib.metadata
import json
import os
import selectors
import socket
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ._errors import Error
from ._progress import ProgressBar

Json = dict[str, Any]
# A socket on which the command asks, and the function that answers.
Server = tuple[socket.socket, Callable[[Json], Any]]


def binary() -> str:
    """The command that came with this package, unless GRAPHRUN_BINARY names another."""
    if named := os.environ.get("GRAPHRUN_BINARY"):
        return named
    files = importlib.metadata.files("graphrun") or []
    return next(str(file.locate()) for file in files if file.name == "graphrun")


def devices() -> list[Json]:
    listed = subprocess.run([binary(), "devices", "--json"], capture_output=True, check=False)
    return list(json.loads(listed.stdout).get("devices", []))


def run(command: str, *arguments: str, server: Server | None = None) -> Json:
    """Runs a command with `--json`, and returns what it prints. Raises `Error` if it fails."""
    words, pipe = [binary(), command, "--json", *arguments], subprocess.PIPE
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(words, stdout=pipe, stderr=pipe))
        stack.callback(process.terminate)
        selector = stack.enter_context(selectors.DefaultSelector())
        if server:
            selector.register(server[0], selectors.EVENT_READ)
        while True:
            with suppress(subprocess.TimeoutExpired):
                printed, errors = process.communicate(timeout=0.002 if server else None)
                break
            if server and selector.select(0):
                _answer(*server)
    outcome = dict(json.loads(printed or "{}"))
    if process.returncode:
        raise Error(
            failures(outcome) or errors.decode(errors="replace").strip() or "graphrun was killed"
        )
    return outcome


def make(
    folder: Path,
    arguments: Sequence[str],
    quiet: bool,
    on_event: Callable[[Json], None] = lambda event: None,
    server: Server | None = None,
    variables: Mapping[str, str] | None = None,
) -> Json:
    """Runs `graphrun make --json`, and returns what it prints.

    Every callback runs in the caller's thread. An exception, Ctrl-C included, ends the command, and
    with it the workers.
    """
    with ExitStack() as stack:
        events, their_end = (
            stack.enter_context(open(fd, mode, 0)) for fd, mode in zip(os.pipe(), ["rb", "wb"])
        )
        output, errors = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        command = [binary(), "make", "--json", "--quiet", f"--events=/dev/fd/{their_end.fileno()}"]
        process = subprocess.Popen(
            [*command, *arguments],
            cwd=folder,
            env={**os.environ, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            pass_fds=[their_end.fileno()],
        )
        stack.callback(process.wait)
        stack.callback(process.terminate)
        their_end.close()
        bar = ProgressBar(hidden=quiet)
        stack.callback(bar.close)
        selector = stack.enter_context(selectors.DefaultSelector())
        selector.register(events, selectors.EVENT_READ)
        if server:
            selector.register(server[0], selectors.EVENT_READ)

        unfinished = b""
        # The workers inherit the pipe and may outlive the command, so its end is no sign.
        while True:
            has_ended = process.poll() is not None
            ready = [key.fileobj for key, _ in selector.select(0 if has_ended else 0.01)]
            if server and server[0] in ready:
                _answer(*server)
            chunk = events.read(1 << 20) if events in ready else b""
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                event = json.loads(line)
                _show(event, bar)
                on_event(event)
            if has_ended and not chunk:
                break
        output.seek(0)
        errors.seek(0)
        if not (printed := output.read()):
            raise Error(errors.read().decode(errors="replace").strip() or "graphrun was killed")
        return dict(json.loads(printed))


def _answer(listener: socket.socket, answer: Callable[[Json], Any]) -> None:
    with listener.accept()[0] as connection, connection.makefile("rw", encoding="utf-8") as stream:
        stream.write(json.dumps(answer(json.loads(stream.readline()))) + "\n")


def _show(event: Json, bar: ProgressBar) -> None:
    if event["event"] == "sweep":
        bar.start(event["target"], event["budget"])
    elif event["event"] == "trial":
        bar.advance(event["trial"]["time_ms"])
    elif event["event"] == "warning":
        warnings.warn(event["text"], stacklevel=2)


def failures(outcome: Json) -> str:
    """Why a run has failed."""
    messages = [
        f"{target['name']}: {target['error']}"
        for target in outcome.get("targets", [])
        if "error" in target
    ]
    return str(outcome.get("error") or "\n".join(messages))
