import shutil
from pathlib import Path

import onnxruntime
import pytest

from zoo.process import run_step

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def onnxruntime_library():
    """Microsoft's library, for the clients that bring none."""
    (library,) = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*")
    return library


@pytest.fixture(scope="session")
def built(client_folder):
    """A cached copy of one of our folders, in which a command has run. Lock files stay there."""

    def build_once(name, folder, command):
        def build(copy):
            shutil.copytree(HERE / folder, copy, dirs_exist_ok=True)
            run_step(f"Building {name}", ["env", f"--chdir={copy}", *command])

        sources = [file.read_text() for file in sorted((HERE / folder).rglob("*")) if file.is_file()]
        return client_folder(name, [*command, *sources], build)

    return build_once
