"""A user can see the instruction set in use, and lower it."""

import os
import subprocess
import sys

import pytest

from sardonyx import _native

SETS = _native.supported_instruction_sets()


def show_version(wanted):
    command = [sys.executable, "-m", "sardonyx", "--version"]
    return subprocess.run(
        command, env={**os.environ, "SARDONYX_ISA": wanted}, check=False, capture_output=True, text=True
    )


@pytest.mark.parametrize(("wanted", "shown"), [("", SETS[-1]), *((name, name) for name in SETS)])
def test_the_version_names_the_set_in_use(wanted, shown):
    assert show_version(wanted).stdout.endswith(f"({shown})\n")


def test_a_set_that_the_machine_lacks_is_refused():
    lacking = next(name for name in ["avx2_vnni", "avx512_vnni", "neon_i8mm"] if name not in SETS)
    outcome = show_version(lacking)
    assert outcome.returncode != 0
    assert f"'{lacking}', but this build and machine run {', '.join(SETS)}." in outcome.stderr
