"""What `make reduced` can build for: how each is configured, what it leaves, and how it runs a model."""

import json
import shlex
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

#: The start of a command that speaks prove.cc's protocol, for a model.
Program = Callable[[Path], list[str | Path]]


def run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT, check=False).returncode != 0:
        sys.exit(f"Error: `{shlex.join(map(str, command))}` failed, as it says above.")


class Target(ABC):
    preset: str
    #: Relative to the folder that it is installed in.
    binaries: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return ROOT / "build" / self.preset

    def build(self, config: Path, definitions: list[str]) -> None:
        launcher = [f"-DCMAKE_CXX_COMPILER_LAUNCHER={ccache}"] if (ccache := shutil.which("ccache")) else []
        # Otherwise the options of an earlier call would linger.
        (self.folder / "CMakeCache.txt").unlink(missing_ok=True)
        run("cmake", "--preset", self.preset, f"-DSARDONYX_OPS={config}", *launcher, *definitions)
        run("cmake", "--build", self.folder)

    @abstractmethod
    def install(self, prefix: Path) -> None: ...

    @abstractmethod
    def programs(self, prefix: Path) -> list[tuple[Program, Program]]:
        """For each binary in `prefix`, what runs a model on it, and on its counterpart in the full build."""


class Library(Target):
    preset = "reduced"
    binaries = ("lib/libsardonyx.so",)

    def install(self, prefix: Path) -> None:
        run("cmake", "--install", self.folder, "--strip", "--component", "library", "--prefix", prefix)

    def programs(self, prefix: Path) -> list[tuple[Program, Program]]:
        def on(library_folder: Path) -> Program:
            return lambda _: ["env", f"LD_LIBRARY_PATH={library_folder}", self.folder / "prove"]

        return [(on(prefix / "lib"), on(ROOT / "build/dev"))]


class Web(Target):
    preset = "reduced-web"
    binaries = ("sardonyx.wasm", "sardonyx-relaxed.wasm")

    def install(self, prefix: Path) -> None:
        for name in self.binaries:
            shutil.copyfile(self.folder / "web" / name, prefix / name)
        shutil.copytree(self.folder / "licenses/engine", prefix / "licenses")

    def programs(self, prefix: Path) -> list[tuple[Program, Program]]:
        from sardonyx._external_data import external_data_files
        from toolchains import emscripten

        package = ROOT / "build/web/package/dist"
        # The system's may be too old for relaxed SIMD.
        start = [emscripten() / "bin/node", Path(__file__).with_name("prove.js"), package / "ort.node.mjs"]

        def on(module: Path) -> Program:
            return lambda model: [*start, module, json.dumps(list(map(str, external_data_files(model))))]

        return [(on(prefix / name), on(package / name)) for name in self.binaries]


TARGETS: dict[str, Target] = {"library": Library(), "web": Web()}
