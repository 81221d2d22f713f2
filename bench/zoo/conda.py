"""Environments from conda-forge, for what pip lacks, such as a PyTorch without gigabytes of CUDA."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from zoo.cache import ZooError
from zoo.process import run_step


def create_environment(prefix: Path, packages: Sequence[str], what: str = "PyTorch") -> None:
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        raise ZooError(
            f"This needs {what}, which is installed with micromamba, and micromamba is not on PATH. Install "
            "it (`brew install micromamba`, or see the Mamba project's installation guide) and try again."
        )
    options = ["--yes", f"--prefix={prefix}", "--override-channels", "--channel=conda-forge"]
    run_step(f"Installing {what} in {prefix}", [micromamba, "create", *options, *packages])
