"""Python environments for the programs that use ONNX Runtime, and for their peers."""

import sys
from collections.abc import Sequence
from pathlib import Path

from zoo.cache import cached_folder
from zoo.conda import create_environment
from zoo.process import run_step


def client_python(
    name: str, *requirements: str, conda: Sequence[str] = (), options: Sequence[str] = ()
) -> Path:
    """The interpreter of a cached environment with these requirements, over conda-forge's `conda` if given.

    It has this interpreter's version, for which Sardonyx's module was built. `options` are pip's.
    """
    version = f"python={sys.version_info.major}.{sys.version_info.minor}"

    def create(prefix: Path) -> None:
        if conda:
            create_environment(prefix, [version, *conda])
        else:
            run_step(f"Creating {prefix}", [sys.executable, "-m", "venv", "--without-pip", prefix])
        pip = [sys.executable, "-m", "pip", f"--python={prefix}/bin/python", "install", "--no-compile"]
        run_step(f"Installing {name}", [*pip, *options, *requirements], {"PYTHONPATH": ""})

    return cached_folder(f"clients/{name}", [version, *requirements, *conda], create) / "bin/python"
