"""windows_wheel.py FOLDER: cross-builds the Windows wheels of Sardonyx and of its stand-in into FOLDER."""

import os
import shutil
import sys
from pathlib import Path

from scikit_build_core.build import build_wheel

from wine_setup import cpython
from zoo.cache import ZooError

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/windows"


def build_wheels(folder: Path) -> None:
    os.chdir(ROOT)
    build_wheel(
        str(folder),
        {
            "build-dir": str(BUILD),
            "cmake.args": ["--preset=windows", "-GNinja"],
            "cmake.define.CMAKE_CXX_COMPILER_LAUNCHER": "ccache" if shutil.which("ccache") else "",
            "cmake.define.SARDONYX_WINDOWS_PYTHON": str(cpython()),
            "cmake.python-hints": "false",
            "cmake.define.Python_EXECUTABLE": sys.executable,
            "install.strip": "false",
            "wheel.tags": "cp312-abi3-win_amd64",
        },
    )
    os.chdir(ROOT / "stand-in")
    build_wheel(
        str(folder),
        {
            "cmake.define.SARDONYX_DLL": str(BUILD / "sardonyx.dll"),
            "wheel.tags": "py3-none-win_amd64",
        },
    )


if __name__ == "__main__":
    try:
        build_wheels(Path(sys.argv[1]).resolve())
    except ZooError as error:
        sys.exit(str(error))
