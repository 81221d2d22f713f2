"""toolchains.py NAME: installs a cross-compiler in the cache if it is missing, and prints its folder.

The files of cmake/toolchains/ call this, so configuring for another system needs no step before it.
"""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from zoo.cache import ZooError, cached_folder
from zoo.conda import create_environment
from zoo.process import run_step

_ZIG = "ziglang==0.17.1"
_EMSCRIPTEN = "emscripten=4.0.9"
_BINARYEN = "binaryen=121"

# CMake and ccache take a tool as one word, and tell its kind by its name.
_ZIG_COMMANDS = {"clang": "cc", "clang++": "c++", "ar": "ar", "ranlib": "ranlib"}


def zig() -> Path:
    """Clang, with the C and C++ libraries of Windows, macOS and musl."""

    def install(folder: Path) -> None:
        run_step("Installing Zig", [sys.executable, "-m", "pip", "install", f"--target={folder}", _ZIG])
        for name, command in _ZIG_COMMANDS.items():
            script = folder / name
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(folder / "ziglang/zig"))} {command} "$@"\n')
            script.chmod(0o755)

    return cached_folder("zig", [_ZIG, *_ZIG_COMMANDS], install)


def emscripten() -> Path:
    def install(folder: Path) -> None:
        create_environment(folder, [_EMSCRIPTEN], "Emscripten")
        # The one that its package asks for lacks options that it passes.
        create_environment(folder / "binaryen", [_BINARYEN], "Binaryen")
        with next(folder.glob("lib/emscripten-*/.emscripten")).open("a") as settings:
            settings.write(f"\nBINARYEN_ROOT = {str(folder / 'binaryen')!r}\n")

    return cached_folder("emscripten", [_EMSCRIPTEN, _BINARYEN], install)


_TOOLCHAINS: dict[str, Callable[[], Path]] = {"zig": zig, "emscripten": emscripten}

if __name__ == "__main__":
    try:
        print(_TOOLCHAINS[sys.argv[1]]())
    except ZooError as error:
        sys.exit(str(error))
