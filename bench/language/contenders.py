"""Each contender is a program in a process and an environment of its own, which answers requests in turn."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

from sardonyx._cli.terminal import CommandError

SARDONYX = "Sardonyx"
ONNXRUNTIME = "ONNX Runtime"

#: For the programs of `language.programs`. NumPy's own threads would spin beside a runtime's.
VARIABLES = {
    "PYTHONPATH": str(Path(__file__).parents[1]),
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

Reply: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Program:
    python: Path
    module: str
    model: Path


class Contender:
    """Sardonyx's is the same program as ONNX Runtime's, under `sardonyx exec`."""

    def __init__(self, name: str, program: Program, threads: int, cleanup: contextlib.ExitStack) -> None:
        self._name = name
        self._log = cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        launcher = [sys.executable, "-m", "sardonyx", "exec", "--"] if name == SARDONYX else []
        module = f"language.programs.{program.module}"
        path = os.pathsep.join(filter(None, [VARIABLES["PYTHONPATH"], os.environ.get("PYTHONPATH")]))
        self._process = cleanup.enter_context(
            subprocess.Popen(
                [*launcher, str(program.python), "-m", module, str(program.model), str(threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                text=True,
                env={**os.environ, **VARIABLES, "PYTHONPATH": path},
            )
        )
        cleanup.callback(self._process.kill)

    def await_loading(self) -> None:
        greeting = self._reply()
        if greeting["is_sardonyx"] != (self._name == SARDONYX):
            raise CommandError(f"The program that stands for {self._name} has loaded another runtime.")

    def ask(self, **request: object) -> Reply:
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> Reply:
        if line := cast(IO[str], self._process.stdout).readline():
            return cast(Reply, json.loads(line))
        status = self._process.wait()
        self._log.seek(0)
        raise CommandError(f"{self._name} ended with status {status}:\n{self._log.read()[-3000:]}")


@contextlib.contextmanager
def running(programs: Mapping[str, Program], threads: int) -> Iterator[dict[str, Contender]]:
    with contextlib.ExitStack() as cleanup:
        contenders = {name: Contender(name, program, threads, cleanup) for name, program in programs.items()}
        for contender in contenders.values():
            contender.await_loading()
        yield contenders


def take_turns(contenders: Mapping[str, Contender], turns: int, **request: object) -> dict[str, list[Reply]]:
    rounds = [{name: each.ask(**request) for name, each in contenders.items()} for _ in range(turns)]
    return {name: [replies[name] for replies in rounds] for name in contenders}


def medians(replies: Mapping[str, Sequence[Reply]], figure: str) -> dict[str, float]:
    return {name: statistics.median(reply[figure] for reply in own) for name, own in replies.items()}
