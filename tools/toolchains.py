"""toolchains.py NAME: installs a cross-compiler in the cache if it is missing, and prints its folder.

The files of cmake/toolchains/ call this, so configuring for another system needs no step before it.
"""

import platform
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
_CONDA_SYSTEM = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
_GCC = [f"gxx_impl_{_CONDA_SYSTEM}=12.4.0", f"sysroot_{_CONDA_SYSTEM}=2.28"]
_OLDEST_RUNTIMES = ["libstdcxx-ng=7.5.0", "libgcc-ng=7.5.0"]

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


def manylinux() -> Path:
    """GCC, linking against the oldest runtimes that manylinux_2_28 allows, which are in `oldest/lib`.

    What their libstdc++ lacks, such as std::filesystem, comes from GCC's own static one and is hidden. The
    rest stays shared, so exceptions and memory pass between the library and the programs that use it.
    """

    def install(folder: Path) -> None:
        create_environment(folder, _GCC, "GCC")
        create_environment(folder / "oldest", _OLDEST_RUNTIMES, "the runtimes of GCC 7")
        (specs,) = folder.glob("lib/gcc/*/*/specs")
        oldest = folder / "oldest/lib"
        replacements = {
            # Conda's GCC would send every binary to this folder for its runtimes.
            specs.name: specs.read_text().replace(
                f"%{{!static:-rpath {folder}/lib}}", "--exclude-libs=libstdc++.a"
            ),
            "libstdc++.so": f'INPUT("{oldest}/libstdc++.so.6" libstdc++.a)\n',
            "libgcc_s.so": f'GROUP("{oldest}/libgcc_s.so.1" -lgcc)\n',
        }
        for name, text in replacements.items():
            specs.with_name(name).unlink()  # It may be a link into conda's cache.
            specs.with_name(name).write_text(text)

    return cached_folder("manylinux", [*_GCC, *_OLDEST_RUNTIMES], install)


_TOOLCHAINS: dict[str, Callable[[], Path]] = {"zig": zig, "emscripten": emscripten, "manylinux": manylinux}

if __name__ == "__main__":
    try:
        print(_TOOLCHAINS[sys.argv[1]]())
    except ZooError as error:
        sys.exit(str(error))
