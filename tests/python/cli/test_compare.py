"""`sardonyx compare` and the options of `sardonyx exec`. Microsoft's package is installed here."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx
from sardonyx._cli.overrides import parse_overrides
from support import parse, random
from systems import IS_WINDOWS
from systems.marks import needs_fork, needs_redirect, needs_signals

SARDONYX = [sys.executable, "-m", "sardonyx"]
MICROSOFTS_FOLDER = Path(metadata.distribution("onnxruntime").locate_file("onnxruntime/capi"))
MICROSOFTS_LIBRARY = next(MICROSOFTS_FOLDER.glob("libonnxruntime.so*"), None)
PRELUDE = """
import os, sys, numpy as np, onnxruntime as ort
is_ours = hasattr(ort, "__sardonyx_version__")
x = np.arange(64, dtype=np.float32)[None]
"""

pytestmark = pytest.mark.uninstrumented


def python(script):
    return ["--", sys.executable, "-c", PRELUDE + textwrap.dedent(script)]


def write(path, text, **constants):
    onnx.save(parse(text, **constants), path)


@pytest.fixture
def start(tmp_path):
    """Starts `sardonyx` in the test's folder. It must leave no temporary file behind."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    variables = {"PYTHONPATH": str(Path(sardonyx.__file__).parents[1]), "TMPDIR": str(temporary)}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

    def started(*arguments, **options):
        environment = {**os.environ, **variables, "ORT_DISABLE_TELEMETRY": "1"}
        return subprocess.Popen(
            [*SARDONYX, *map(str, arguments)], env=environment, cwd=tmp_path, text=True, **streams | options
        )

    yield started
    deadline = time.monotonic() + 20
    while list(temporary.glob("sardonyx-*")):
        assert time.monotonic() < deadline, "what was recorded is still there"
        time.sleep(0.02)


@pytest.fixture
def run(start):
    def finished(*arguments, status=0, feed=None, **options):
        with start(*arguments, **options) as process:
            out, err = process.communicate(feed, timeout=300)
        assert process.returncode == status, out + err
        return out, err

    return finished


@pytest.fixture
def compare(run):
    """Gives the report, with its models by name, and standard error."""

    def compared(*arguments, **options):
        out, err = run("compare", "--json", *arguments, **options)
        report = json.loads(out)
        return report | {"models": {model["name"]: model for model in report["models"]}, "err": err}

    return compared


def counts(model, kind):
    return [model[runtime][kind]["count"] for runtime in ("onnxruntime", "sardonyx")]


def test_a_python_program_gets_a_table(run, dense):
    script = f"""
        session = ort.InferenceSession({dense.name!r})
        print("read", sys.stdin.read(), session.run(None, {{"x": x}})[0].shape)
    """
    out, err = run("compare", *python(script), feed="its input")
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert rows.count("read its input (1, 32)") == 2
    _, theirs, ours = rows[rows.index("Model Runtime Calls Inference Loading Ratio") + 1 :][:3]
    assert re.fullmatch(r"model.onnx ONNX Runtime 1( [\d.]+ [um]?s){2}", theirs)
    assert re.fullmatch(r"agrees( to \S+e-0[78])? Sardonyx 1( [\d.]+ [um]?s){2} [\d.]+x", ours)
    assert any(row.startswith("Peak memory ") for row in rows)
    assert "runs twice" in err


@pytest.mark.usefixtures("dense")
def test_every_way_to_load_and_call_is_compared_on_inputs_that_never_repeat(compare, tmp_path):
    write(
        tmp_path / "kinds.onnx",
        """g (string[n] words, seq(float[2]) parts, float[n, 2] scores, float16 half)
           => (string[n] same, seq(float[2]) again, maps, float16 twice) {
            same = Identity(words)
            again = Identity(parts)
            maps = ai.onnx.ml.ZipMap <classlabels_int64s = [4, 7]> (scores)
            twice = Add(half, half)
        }""",
    )
    script = """
        import shutil, tempfile, threading
        fresh = lambda: np.random.rand(1, 64).astype(np.float32)
        print("a line that is no JSON")
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        session = ort.InferenceSession("model.onnx", sess_options=options)
        session.run(None, {"x": fresh().tolist()})
        session.run(output_names=["y"], input_feed={"x": np.asfortranarray(np.tile(fresh(), (3, 1)))})
        session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(fresh())})
        done, kept = threading.Event(), fresh()
        session.run_async(None, {"x": kept}, lambda *_: done.set(), None)
        done.wait()
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("y")
        x[:] = fresh()
        session.run_with_iobinding(binding)

        for _ in range(3):
            ort.InferenceSession(open("model.onnx", "rb").read()).run(None, {"x": fresh()})
        with tempfile.TemporaryDirectory() as folder:
            feed = {"words": ["é\\n", ""], "parts": [fresh()[0, :2]], "scores": fresh()[0, :4].reshape(2, 2)}
            feed["half"] = np.array(3, np.float16)
            ort.InferenceSession(shutil.copy("kinds.onnx", folder)).run(None, feed)
    """
    report = compare(*python(script))
    seen = [
        (model["verdict"], counts(model, "loads"), counts(model, "calls"), model["compared_calls"])
        for model in report["models"].values()
    ]
    assert seen == [
        ("agrees", [1, 1], [5, 5], 5),
        ("agrees", [3, 3], [3, 3], 3),
        ("agrees", [1, 1], [1, 1], 1),
    ]
    assert report["err"].count("no JSON") == 2
    first = report["models"]["model.onnx"]
    assert first["onnxruntime"]["runtime"] == f"ONNX Runtime {metadata.version('onnxruntime')}"
    assert first["ratio"] == pytest.approx(
        first["onnxruntime"]["calls"]["seconds"] / first["sardonyx"]["calls"]["seconds"]
    )


@needs_fork
@pytest.mark.usefixtures("dense")
def test_workers_count_even_if_they_are_killed_and_many_calls_are_sampled(compare):
    script = """
        import subprocess
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        session = ort.InferenceSession("model.onnx", options)
        for _ in range(2):
            if not os.fork():
                for _ in range(5000):
                    session.run(None, {"x": x})
                os.kill(os.getpid(), 9)
        os.wait(), os.wait()
        child = "import onnxruntime; onnxruntime.InferenceSession('model.onnx')"
        subprocess.run([sys.executable, "-c", child])
        ballast = np.ones(200_000_000 * is_ours, np.uint8)
    """
    report = compare(*python(script))
    (model,) = report["models"].values()
    assert (counts(model, "loads"), counts(model, "calls")) == ([2, 2], [10_000, 10_000])
    assert 256 < model["compared_calls"] < 300
    assert (
        report["program"]["onnxruntime"]["peak_bytes"] < 200e6 < report["program"]["sardonyx"]["peak_bytes"]
    )


@pytest.fixture
def build_native(tmp_path):
    def build(*flags):
        here = Path(__file__).parent
        sources = ["-I", here.parents[2] / "src", here / "native_program.c"]
        subprocess.run(["cc", *sources, "-o", tmp_path / "program", *flags, "-ldl", "-pthread"], check=True)
        return tmp_path / "program"

    return build


@needs_redirect
@pytest.mark.parametrize("is_linked", [True, False], ids=["linked", "dlopen"])
def test_a_native_program(compare, build_native, dense, tmp_path, is_linked):
    (tmp_path / "libonnxruntime.so.1").symlink_to(MICROSOFTS_LIBRARY)
    linking = ["-DLINKED", "-fno-plt", MICROSOFTS_LIBRARY, f"-Wl,-rpath,/nowhere:{tmp_path}"]
    report = compare(build_native(*linking if is_linked else ()), dense, MICROSOFTS_LIBRARY)
    (model,) = report["models"].values()
    assert (model["verdict"], counts(model, "calls"), model["compared_calls"]) == ("agrees", [3, 3], 3)
    assert model["onnxruntime"]["runtime"].startswith("ONNX Runtime 1.")
    assert model["sardonyx"]["runtime"] == "Sardonyx"
    assert report["program"]["sardonyx"]["peak_bytes"] < 30e6


@needs_redirect
@pytest.mark.parametrize(
    "nodes",
    [
        "whole = Cast <to = 7> (x) y = Cast <to = 8> (whole)",
        f"y = ai.onnx.ml.ZipMap <classlabels_strings = {json.dumps([f'n{i}' for i in range(64)])}> (x)",
    ],
    ids=["strings", "maps"],
)
def test_a_native_programs_other_kinds_of_values(compare, build_native, save, nodes):
    model = save(f"g (float[1, 64] x) => (y) {{ {nodes} }}")
    (found,) = compare(build_native(), model, MICROSOFTS_LIBRARY)["models"].values()
    assert (found["verdict"], found["compared_calls"]) == ("agrees", 3)


def test_a_model_that_fails_on_sardonyx(compare, dense, tmp_path):
    (tmp_path / "next.onnx").write_bytes(dense.read_bytes())
    script = """
        try:
            ort.InferenceSession("missing.onnx")
        except Exception:
            pass
        for name in ("model.onnx", "next.onnx"):
            ort.InferenceSession(name).run(None, {"x": x})
    """
    report = compare("--set", "model:session.memory_limit_bytes=100", *python(script), status=1)
    verdicts = {name: model["verdict"] for name, model in report["models"].items()}
    assert verdicts == {"missing.onnx": "fails on both", "model.onnx": "fails", "next.onnx": "not reached"}
    assert "memory_limit_bytes" in report["models"]["model.onnx"]["reason"]
    assert report["summary"] == "The program fails on Sardonyx, with status 1."


def test_outputs_that_differ_fail_unless_they_are_random(compare, tmp_path):
    # The standard leaves open what ArgMax makes of a NaN, and the runtimes differ.
    write(
        tmp_path / "nan.onnx",
        "g (float[1, 64] x) => (y) { roots = Sqrt(x) y = ArgMax <axis = 1> (roots) }",
    )
    write(tmp_path / "noise.onnx", "g (float[1, 64] x) => (y) { y = RandomUniformLike(x) }")
    script = """
        for name in ("nan.onnx", "noise.onnx"):
            session = ort.InferenceSession(name)
            for sign in (1, 1, -1, 1):
                x[0, 9] = sign
                session.run(None, {"x": x})
    """
    models = compare(*python(script), status=1)["models"]
    assert [model["verdict"] for model in models.values()] == ["differs", "random"]
    assert models["nan.onnx"]["difference"] == pytest.approx((63 - 9) / 63)


def test_a_near_tie_hides_no_wrong_call(compare, tmp_path):
    text = "g (float[3] x) => (y) { scores = Add(x, bias) y = ArgMax(scores) }"
    write(tmp_path / "label.onnx", text, bias=np.zeros(3, np.float32))
    script = """
        options, bias = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([1, 0, 0]))
        if is_ours:
            options.add_initializer("bias", bias)
        session = ort.InferenceSession("label.onnx", options)
        for second in (0.7000001, 0.9):
            session.run(None, {"x": np.float32([0.7, second, 0.1])})
    """
    assert compare(*python(script), status=1)["models"]["label.onnx"]["verdict"] == "differs"


@pytest.mark.usefixtures("dense")
def test_weights_that_were_not_recorded_are_no_ground_for_a_verdict(compare):
    script = """
        weights, options = ort.OrtValue.ortvalue_from_numpy(np.tile(x.T, 32)), ort.SessionOptions()
        options.add_initializer("weights", weights)
        ort.InferenceSession("model.onnx", options).run(None, {"x": x})
        ort.InferenceSession(open("model.onnx", "rb").read(), options).run(None, {"x": x + is_ours})
    """
    same, other = compare(*python(script), status=3)["models"].values()
    assert (same["verdict"], other["verdict"]) == ("agrees", "not compared")
    assert "weights from memory" in other["reason"]


def test_a_program_that_never_uses_a_runtime(run, tmp_path):
    (tmp_path / "input").write_text("from a file\n")
    with (tmp_path / "input").open() as file:
        out, _ = run("compare", sys.executable, "-c", "print(input())", stdin=file, status=3)
    assert out.count("from a file") == 2
    assert "No session reached Sardonyx" in out


def test_an_input_that_stays_open_holds_nothing_up(start):
    with start("compare", sys.executable, "-c", "") as process:
        assert process.wait(60) == 3


def test_an_input_that_one_run_leaves_unread_is_whole_for_the_next(run):
    script = "print('read', len(sys.stdin.buffer.read(1_000_000 if is_ours else 10)))"
    out, _ = run("compare", *python(script), feed="a" * 2_000_000, status=3)
    assert re.findall(r"read (\d+)", out) == ["10", "1000000"]


def test_a_command_that_cannot_start(run):
    assert "Cannot run 'no-such-program'" in run("compare", "no-such-program", status=127)[1]


@pytest.mark.usefixtures("dense")
@needs_signals
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_ends_the_program_and_the_records_go(start, tmp_path, name, status):
    script = """
        import time
        ort.InferenceSession("model.onnx").run(None, {"x": x})
        print("ready", flush=True)
        time.sleep(600)
    """
    with start("compare", *python(script)) as process:
        assert process.stdout.readline() == "ready\n"
        (folder,) = (tmp_path / "temporary").glob("sardonyx-*")
        assert (folder.stat().st_mode & 0o777, len(list(folder.rglob("*.inputs")))) == (0o700, 1)
        process.send_signal(signal.Signals[name])
        out, _ = process.communicate(timeout=60)  # The program holds the pipe for as long as it lives.
    assert (process.returncode, out) == (status, "")


def test_exec_reports_on_standard_error_and_ends_as_the_program_does(run, dense):
    script = f"""
        session = ort.InferenceSession({dense.name!r})
        print(len([session.run(None, {{"x": x}}) for _ in range(1234)]), flush=True)
        os.kill(os.getpid(), 15)
    """
    out, err = run(
        "exec", "--report", "--set", "other:a=b", *python(script), status=15 if IS_WINDOWS else -15
    )
    (row,) = (line.split() for line in err.splitlines() if "model.onnx" in line)
    assert (out, row[1], row[4]) == ("1234\n", "1", "1,234")
    assert "No model's file has the stem 'other'" in err


@needs_redirect
def test_exec_configures_a_native_program(run, build_native, dense):
    program = [build_native(), dense, MICROSOFTS_LIBRARY]
    _, err = run("exec", "--report", "--set", "session.memory_limit_bytes=100", *program, status=1)
    assert "model.onnx: " in err
    assert "memory_limit_bytes" in err


@pytest.fixture
def override(monkeypatch):
    def apply(entries=(), providers=()):
        for name, value in parse_overrides(entries, providers).variables.items():
            monkeypatch.setenv(name, value)

    return apply


def test_an_entry_for_a_label_wins_over_one_for_all_and_that_over_the_programs(override, dense):
    override(["model:session.intra_op_num_threads=3", "session.intra_op_num_threads=2"])

    def threads(source, **options):
        return sardonyx.InferenceSession(source, intra_threads=5, **options)._sess.threads()

    assert [threads(dense), threads(dense, label="other"), threads(dense.read_bytes())] == [3, 2, 2]


def test_disabled_rewrites_are_joined(override, save):
    model = save("g (float[1, 4, 8, 8] x) => (y) { c = Conv(x, w) y = Relu(c) }", w=random(4, 4, 1, 1))
    override(["optimization.disable_specified_optimizers=ConvActivationFusion"])
    session = sardonyx.InferenceSession(model, disabled_optimizers=["NchwcTransformer"])
    assert [node.op_type for node in session.placement()] == ["Conv", "Relu"]


def test_a_provider_takes_the_place_of_the_programs(override, dense, capfd):
    override(providers=["model:cpu", "AbsentExecutionProvider:path=/a:b,c=d"])
    assert sardonyx.InferenceSession(dense, providers=["CUDAExecutionProvider"]).get_providers() == [
        "CPUExecutionProvider"
    ]
    assert capfd.readouterr().err == ""
    sardonyx.InferenceSession(dense, label="other").run(None, {"x": np.zeros((1, 64), np.float32)})
    assert "AbsentExecutionProvider is not available" in capfd.readouterr().err


def test_a_providers_options_may_hold_colons():
    (text,) = parse_overrides([], ["clap:XExecutionProvider:path=/a:b,c="]).variables.values()
    assert text.split("\t") == ["clap", "provider", "XExecutionProvider", "c", "", "path", "/a:b"]


@pytest.mark.parametrize(
    ("entries", "providers", "cause"),
    [
        (["threads"], [], "KEY=VALUE"),
        (["label:=1"], [], "KEY=VALUE"),
        (["a=b\nc"], [], "line break"),
        ([], ["vulcan"], "no provider with a device is called 'vulcan'"),
        ([], ["device_id=1"], "--provider"),
    ],
)
def test_malformed_options_are_refused(entries, providers, cause):
    with pytest.raises(sardonyx.Error, match=cause):
        parse_overrides(entries, providers)
