import os
from dataclasses import dataclass

import pytest
from tools.build_image.__main__ import main


@dataclass
class Outcome:
    lines: list[str]
    err: str


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps the user's own logins out of reach."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(folder))
    for name in ("REGISTRY_AUTH_FILE", "DOCKER_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def context(tmp_path):
    folder = tmp_path / "context"
    folder.mkdir()
    (folder / "Containerfile").write_text(
        "FROM scratch\nARG FLAVOUR=plain\nLABEL flavour=$FLAVOUR\nCOPY . /\n"
    )
    (folder / "payload").write_text("version 1")
    return folder


@pytest.fixture
def tool(context, capfd):
    """Runs the tool on `context`, and checks its exit status."""

    def run(command, *arguments, status=0):
        capfd.readouterr()
        actual = main([command, f"--context={context}", *map(str, arguments)])
        out, err = capfd.readouterr()
        assert actual == status, err
        return Outcome(out.splitlines(), err)

    return run


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script first on the PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return install
