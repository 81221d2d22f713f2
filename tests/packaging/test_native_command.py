"""The native `sardonyx exec`, as build/dev installs it, and beside the Python package's."""

import os
import shutil
import subprocess
import sys

import pytest

import sardonyx
from packaging_support import ROOT

PYTHONS_COMMAND = [sys.executable, "-m", "sardonyx"]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """Moved since it was installed, to a path with a space."""
    prefix = tmp_path_factory.mktemp("command") / "prefix"
    subprocess.run(["cmake", "--install", ROOT / "build/dev", "--prefix", prefix], check=True)
    return prefix.rename(prefix.with_name("my programs")) / "bin/sardonyx"


def outcome(*arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), **variables}
    done = subprocess.run(arguments, env=environment, capture_output=True, check=False)
    return done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr)


def test_a_program_moves_onto_sardonyx(command, program_for_onnxruntime, run, tmp_path):
    assert run(program_for_onnxruntime, "model.onnx") == "ORT 7 7"
    link = tmp_path / "link"
    link.symlink_to(command)
    assert run("env", "-i", link, "exec", program_for_onnxruntime, "model.onnx") == "Sardonyx 7 7"


def test_a_library_that_is_opened_by_its_path_gives_way(command, compile_c, run):
    program = compile_c(["cc", "-DOPENS"], "-ldl", "-pthread")
    assert run(command, "exec", program, "model.onnx", "/opt/app/libonnxruntime.so") == "Sardonyx 7 7"


@pytest.mark.usefixtures("run")
def test_an_entry_reaches_the_session(command, program_for_onnxruntime, tmp_path):
    def with_entry(entry):
        return outcome(command, "exec", "--set", entry, program_for_onnxruntime, tmp_path / "model.onnx")

    assert with_entry("other:session.intra_op_num_threads=many")[0] == 0
    status, _, error = with_entry("model:session.intra_op_num_threads=many")
    assert status == 1
    assert "session.intra_op_num_threads" in error


@pytest.mark.usefixtures("run")
def test_a_report_sees_through_it(command, program_for_onnxruntime, tmp_path):
    service = [command, "exec", program_for_onnxruntime, tmp_path / "model.onnx"]
    status, printed, report = outcome(*PYTHONS_COMMAND, "exec", "--report", *service)
    assert (status, printed) == (0, "Sardonyx 7 7")
    assert "model.onnx" in report


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["sh", "-c", 'echo "$@"; exit 7', "sh", "--help", "--", "a  $b"], 7, "--help -- a  $b\n"),
        (
            ["--set=\udcff:k=a=b", "--set", "k=", "-pm:cpu:x=/a:b", "--", "printenv", "SARDONYX_OVERRIDES"],
            0,
            "\tset\touter\t1\n\tset\tk\t\n\udcff\tset\tk\ta=b\nm\tprovider\tCPUExecutionProvider\tx\t/a:b\n",
        ),
        (["--provider", "vulcan", "true"], 1, "no provider with a device is called 'vulcan'"),
        (["no-such-program"], 127, "Error: Cannot run 'no-such-program': No such file or directory.\n"),
        ([__file__], 126, "Permission denied"),
    ],
)
def test_both_commands_answer_alike(command, arguments, status, said):
    outer = {"SARDONYX_OVERRIDES": "\tset\touter\t1"}
    native = outcome(command, "exec", *arguments, **outer)
    assert native == outcome(*PYTHONS_COMMAND, "exec", *arguments, **outer)
    assert native[0] == status
    assert said in native[1] + native[2]


def test_a_foreign_binary_is_not_given_to_a_shell(command, tmp_path):
    program = tmp_path / "foreign"
    program.write_bytes(b"MZ\necho ran\n")
    program.chmod(0o755)
    refusal = "Error: Cannot run 'foreign': Exec format error.\n"
    assert outcome(command, "exec", "foreign", PATH=f"/nowhere:{tmp_path}:/usr/bin") == (126, "", refusal)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Missing command"),
        (["exec"], "Missing argument"),
        (["exec", "--set"], "'--set' requires an argument"),
        (["exec", "--quick", "true"], "No such option: --quick"),
        (["exec", "--report", "true"], "Python package"),
        (["bench", "model.onnx"], "Python package"),
    ],
)
def test_wrong_usage(command, arguments, cause):
    status, printed, error = outcome(command, *arguments)
    assert (status, printed) == (2, "")
    assert cause in error


def test_help_and_version(command, run):
    assert run(command, "--version").split()[:2] == ["sardonyx", sardonyx.__version__]
    assert run(command, "--help") == run(command, "exec", "-h")
    assert "--provider" in run(command, "--help")


def test_microsofts_python_module_does_not_run_in_silence(command):
    status, _, error = outcome(command, "exec", sys.executable, "-c", "import onnxruntime")
    assert status == 1
    assert "Use the command of Sardonyx's Python package" in error


def test_an_installation_that_cannot_redirect_runs_nothing(command, tmp_path):
    copy = shutil.copytree(command.parents[1], tmp_path / "a:b", symlinks=True)
    status, _, error = outcome(copy / "bin/sardonyx", "exec", "true")
    assert status == 1
    assert "holds ':'" in error
    next(copy.rglob("redirect.so")).unlink()
    status, _, error = outcome(copy / "bin/sardonyx", "exec", "true")
    assert status == 1
    assert "redirect.so is missing" in error
