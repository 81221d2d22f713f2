"""Environments from conda-forge, which has a small CPU build of PyTorch; pip's brings gigabytes of CUDA."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from zoo.cache import ZooError
from zoo.process import run_step


def create_environment(prefix: Path, packages: Sequence[str]) -> None:
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        raise ZooError(
            "This needs PyTorch, which is installed with micromamba, and micromamba is not on PATH. Install "
            "it (`brew install micromamba`, or see the Mamba project's installation guide) and try again."
        )
    options = ["--yes", f"--prefix={prefix}", "--override-channels", "--channel=conda-forge"]
    run_step(f"Installing PyTorch in {prefix}", [micromamba, "create", *options, *packages])
