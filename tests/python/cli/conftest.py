import json
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest

from sardonyx._cli import main
from support import parse, random


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        """Parsed strictly: NaN and Infinity are not JSON."""
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        """The lines of the output, with their padding reduced to single spaces."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `sardonyx` in the test's folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["sardonyx", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        outcome = Outcome(stopped.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return run


@pytest.fixture
def save(tmp_path):
    """Writes a graph in ONNX's text syntax to a file, and returns its path."""

    def write(text, **constants) -> Path:
        onnx.save(parse(text, **constants), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.fixture
def dense(save):
    return save(
        """dense (float[batch, 64] x) => (float[batch, 32] y) {
            [project] product = MatMul(x, weights)
            [clamp] y = Relu(product)
        }""",
        weights=random(64, 32),
    )
