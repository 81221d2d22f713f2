"""What `sardonyx exec` and `compare` do differently on Windows. tests/python/cli has the rest."""

import json
import subprocess
import sys
import time
from importlib import metadata

import onnx
import pytest

import sardonyx
from sardonyx._system.programs import quoted, start_remover, why_not_switched, with_wildcards_expanded
from support import parse

EXEC = ("sardonyx", "exec")
WHICH = "import onnxruntime; print(onnxruntime.get_build_info().split()[0])"


def test_python_is_the_environments_and_gets_its_arguments_as_they_are(run, tmp_path):
    (tmp_path / "a.txt").touch()
    words = ["*.txt", "~", "%PATH%", "$PATH", 'a "b" \\', "", "--help", "é 字"]
    script = f"import json, sys; print(json.dumps([sys.prefix, *sys.argv[1:]])); {WHICH}"
    done = run(*EXEC, "python", "-c", script, *words)
    listed, runtime = done.stdout.splitlines()
    assert (json.loads(listed), runtime, done.stderr) == ([sys.prefix, *words], "Sardonyx", "")


def test_wildcards_are_expanded_for_sardonyxs_own_commands(run, tmp_path):
    for op in ("Sin", "Cos"):
        onnx.save(parse(f"g (float[1] x) => (y) {{ y = {op}(x) }}"), tmp_path / f"{op}.onnx")
    assert "Cos,Sin" in run("sardonyx", "ops", "*.onnx").stdout


def test_nothing_but_wildcards_is_expanded(run, tmp_path, monkeypatch):
    for name, op in (("m[1]", "Sin"), ("m1", "Cos"), ("$PATH%%", "Tan")):
        onnx.save(parse(f"g (float[1] x) => (y) {{ y = {op}(x) }}"), tmp_path / f"{name}.onnx")
    assert ";Sin,Tan\n" in run("sardonyx", "ops", "m[1].onnx", "$PATH%%.onnx").stdout
    monkeypatch.chdir(tmp_path)
    assert with_wildcards_expanded(["m[1].*", "none*"]) == ["m[1].onnx", "none*"]


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        ("past=N", "past=N"),
        ("past + 1=N", '"past + 1=N"'),
        ('a"&b', '"a""&b"'),
        ('a\\"b \\', r'"a\\""b \\"'),
        ("a%PATH%b", '"a"^%"PATH"^%"b"'),
    ],
)
def test_a_models_names_stay_text_in_a_suggested_command(word, typed):
    assert quoted(word) == typed


@pytest.mark.parametrize(("status", "words"), [(3, "status 3"), (0xC0000005, "status 0xC0000005")])
def test_the_status_passes_through(run, status, words):
    program = ["python", "-c", f"import ctypes; ctypes.windll.kernel32.ExitProcess(ctypes.c_uint({status}))"]
    run(*EXEC, *program, status=status)
    assert words in run(*EXEC, "--report", *program, status=status).stderr


@pytest.mark.parametrize("launcher", [EXEC, (*EXEC, "--report"), ("sardonyx", "compare")], ids=" ".join)
def test_ctrl_c_is_the_programs_to_handle(run, launcher):
    script = """
import ctypes, sys, time
try:
    ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
    for _ in range(600):
        time.sleep(0.1)
except KeyboardInterrupt:
    time.sleep(0.5)
    print("cleaned up")
    sys.exit(7)
"""
    status = 130 if "compare" in launcher else 7
    # In a console of its own, so that the tests are not interrupted too.
    done = run(*launcher, "python", "-c", script, status=status, creationflags=subprocess.CREATE_NO_WINDOW)
    assert (done.stdout, "Traceback" in done.stderr) == ("cleaned up\n", False)


def test_killing_the_launcher_ends_the_program_and_the_records_go(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = "import time; print('ready', flush=True); time.sleep(600)"
    command = [sys.executable, "-m", "sardonyx", "compare", sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        (records,) = tmp_path.glob("sardonyx-*")
        process.kill()
        process.communicate(timeout=60)  # The program holds the pipe for as long as it lives.
    deadline = time.monotonic() + 20
    while records.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_records_go_though_a_models_copy_is_read_only(tmp_path):
    (records := tmp_path / "records").mkdir()
    with start_remover(str(records)):
        (records / "model").touch()
        (records / "model").chmod(0o444)
    assert not records.exists()


def test_what_the_program_leaves_running_goes_on(run):
    child = "import time; time.sleep(2); print('later')"
    script = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {child!r}], stdout=1)"
    assert run(*EXEC, "python", "-c", script).stdout == "later\n"


def test_a_native_program_is_told_how_to_switch_and_its_python_children_are(run):
    done = run(*EXEC, "cmd", "/c", "python", "-c", WHICH)
    assert done.stdout == "Sardonyx\n"
    assert "cmd.exe is not a python program" in done.stderr.lower()
    assert sardonyx.get_library_path().replace("sardonyx.dll", "onnxruntime.dll") in done.stderr


def test_a_script_that_pip_installed_is_a_python_program(run):
    assert run(*EXEC, "sardonyx", "--version").stderr == ""


@pytest.mark.parametrize(
    ("arguments", "is_isolated"),
    [
        *((line, True) for line in ("-I a.py", "-uE a.py", "-X utf8 -I", "-Werror -sEm a", "-3.12 -I")),
        *(
            (line, False)
            for line in ("a.py -I", "-m a -E", "-cE", "-W I a.py", "-WI a.py", "-um a -I", "- -I")
        ),
    ],
)
def test_options_that_would_keep_onnxruntime_are_noticed(arguments, is_isolated):
    assert bool(why_not_switched([sys.executable, *arguments.split()])) == is_isolated


def test_a_batch_file_gets_no_argument_that_it_would_run(run, tmp_path):
    (tmp_path / "say.bat").write_text("@echo %1\n")
    assert run(*EXEC, "say", "plain").stdout == "plain\n"
    assert run(*EXEC, "./say.bat", "plain").stdout == "plain\n"
    (tmp_path / "R&D.bat").touch()
    for command in (["say", "a&b"], ["say.bat.", "a&b"], ["R&D"]):
        assert "a batch file would take" in run(*EXEC, *command, status=126).stderr


def test_native_code_in_a_python_program_gets_sardonyx(run):
    theirs = metadata.distribution("onnxruntime").locate_file("onnxruntime/capi")
    script = f"""
import ctypes, os
os.add_dll_directory({str(theirs)!r})
name = ctypes.create_unicode_buffer(1000)
ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(ctypes.CDLL("onnxruntime.dll")._handle), name, 1000)
print(os.path.basename(os.path.dirname(name.value)))
"""
    assert [run(*each, sys.executable, "-c", script).stdout for each in ((), EXEC)] == [
        "capi\n",
        "sardonyx\n",
    ]


def test_killed_workers_count_and_the_largest_process_is_the_peak(run, tmp_path):
    onnx.save(parse("g (float[1] x) => (y) { y = Neg(x) }"), tmp_path / "модель.onnx")
    worker = """
import os, time, numpy as np, onnxruntime as ort
session = ort.InferenceSession("модель.onnx")
for _ in range(500):
    session.run(None, {"x": [1]})
ballast = np.ones(300_000_000 * hasattr(ort, "__sardonyx_version__"), np.uint8)
time.sleep(0.5)
os.kill(os.getpid(), 9)
"""
    script = f"""
import subprocess, sys
for worker in [subprocess.Popen([sys.executable, "-c", {worker!r}]) for _ in range(2)]:
    worker.wait()
"""
    report = json.loads(run("sardonyx", "compare", "--json", "python", "-c", script).stdout)
    (model,), program = report["models"], report["program"]
    assert (model["name"], model["verdict"]) == ("модель.onnx", "agrees")
    assert [model[runtime]["calls"]["count"] for runtime in ("onnxruntime", "sardonyx")] == [1000, 1000]
    assert program["onnxruntime"]["peak_bytes"] < 300e6 < program["sardonyx"]["peak_bytes"]
