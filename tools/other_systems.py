"""Compiles src/base/os for every other system, without linking, and says how clang-tidy reads their sources.

Configuring a whole build for each would take minutes, so the few flags that matter are stated here.
"""

import argparse
import functools
import itertools
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_LANGUAGE = ["-std=c++20", "-Wall", "-Wextra", "-Werror"]
# Parsing these is most of the work.
_PRECOMPILED = "".join(
    f"#include <{name}>\n" for name in ("algorithm", "filesystem", "map", "memory", "vector")
)


@functools.cache
def _toolchain(name: str) -> Path:
    command = [sys.executable, str(ROOT / "tools/toolchains.py"), name]
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "bench")}
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=variables, check=False)
    return Path(result.stdout.strip()) if result.returncode == 0 else sys.exit(result.returncode)


def folders_by_system() -> dict[str, list[str]]:
    """Those of src/base/os that make up each system's layer."""
    rows = re.findall(r"^set\(folders_(\w+) (.*)\)", (ROOT / "cmake/System.cmake").read_text(), re.MULTILINE)
    return {name: folders.split() for name, folders in rows}


@dataclass(frozen=True)
class System:
    #: As cmake/System.cmake has it.
    name: str
    triple: str

    def compiler(self) -> list[str]:
        if self.name == "Emscripten":
            (driver,) = _toolchain("emscripten").glob("lib/emscripten-*/em++")
            return [str(driver), *self.features()]
        return [str(_toolchain("zig") / "clang++"), f"--target={self.triple}", "-g0", "-O1"]

    def features(self) -> list[str]:
        return ["-pthread", "-fwasm-exceptions", "-msimd128"] if self.name == "Emscripten" else []

    def layer(self) -> list[Path]:
        """Its sources in src/base/os."""
        folders = [ROOT / "src/base/os" / folder for folder in folders_by_system()[self.name]]
        return [source for folder in folders for source in sorted(folder.glob("*.cc"))]


WINDOWS = System("Windows", "x86_64-windows-gnu")
MACOS = System("Darwin", "aarch64-macos")
WEB = System("Emscripten", "wasm32-unknown-emscripten")
SYSTEMS = (WINDOWS, MACOS, System("Darwin", "x86_64-macos"), System("Linux", "x86_64-linux-musl"), WEB)
_BY_FOLDER = {"windows": WINDOWS, "macos": MACOS, "web": WEB}


def system_of(source: Path) -> System | None:
    """The system that a source of the repository is for, by a folder above it. None for the host's."""
    return next((_BY_FOLDER[folder] for folder in source.parent.parts if folder in _BY_FOLDER), None)


def _project_flags(build: Path) -> list[str]:
    libraries = build.absolute() / "linked_headers"
    return [*_LANGUAGE, f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}", "-isystem", str(libraries)]


@functools.cache
def _hidden_flags(system: System, clang: str) -> list[str]:
    """What the system's compiler adds by itself, in the words that this Clang needs."""
    with tempfile.NamedTemporaryFile(suffix=".cc") as empty:
        command = [*system.compiler(), "-E", "-v", empty.name]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    words = shlex.split(next(line for line in said.splitlines() if " -cc1 " in line))
    flags = [f"--target={words[words.index('-triple') + 1]}", "-nostdinc", *system.features()]
    flags += [f"-D{macro}" for option, macro in itertools.pairwise(words) if option == "-D"]
    own = Path(subprocess.check_output([clang, "-print-resource-dir"], text=True).strip()) / "include"
    for folder in re.findall(r"^ (/.*)$", said.partition("#include <...>")[2], re.MULTILINE):
        # The headers of intrinsics belong to one version of Clang.
        flags += ["-isystem", str(own) if Path(folder, "__stddef_size_t.h").exists() else folder]
    return flags


def _path_macros(folder: Path) -> list[str]:
    """Stand-ins for those with which CMake tells the folder's tests where built files are."""
    recipe = folder / "CMakeLists.txt"
    names = re.findall(r'\b([A-Z_]+)="\$', recipe.read_text()) if recipe.exists() else []
    return [f'-D{name}="{name}"' for name in names]


def clang_command(source: Path, system: System, clang: str, build: Path) -> str:
    """With this, the host's Clang, and so clang-tidy, reads the source as that system's build does."""
    flags = [*_hidden_flags(system, clang), *_project_flags(build), *_path_macros(source.parent)]
    return shlex.join([clang, *flags, "-c", str(source)])


def _for_clang(*words: str) -> list[str]:
    return [each for word in words for each in ("-Xclang", word)]


def _succeeds(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(shlex.join(command), result.stderr, sep="\n", flush=True)
    return result.returncode == 0


def _failures_of(system: System, build: Path) -> int:
    sources = system.layer()
    command = [*system.compiler(), *_project_flags(build)]
    with tempfile.TemporaryDirectory() as folder:
        header, empty, precompiled = (f"{folder}/standard.{suffix}" for suffix in ("hxx", "cxx", "pch"))
        Path(header).write_text(_PRECOMPILED)
        Path(empty).touch()
        # Asked for dependencies, Zig leaves the output to Clang. It would otherwise take it for an object.
        command += ["-MD", "-MF", f"{folder}/dependencies"]
        precompile = ["-fpch-instantiate-templates", *_for_clang("-emit-pch", "-include", header)]
        if not _succeeds([*command, *precompile, "-x", "c++-header", "-o", precompiled, "-c", empty]):
            return len(sources)
        command += [*_for_clang("-include-pch", precompiled), "-o", f"{folder}/object.o", "-c"]
        failures = sum(not _succeeds([*command, str(source)]) for source in sources)
    print(f"{system.triple}: {len(sources)} files compiled, {failures} with errors", flush=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build, whose header libraries serve")
    build = parser.parse_args().build
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 1 if sum(pool.map(lambda system: _failures_of(system, build), SYSTEMS)) else 0


if __name__ == "__main__":
    sys.exit(main())
