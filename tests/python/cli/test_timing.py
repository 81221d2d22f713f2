"""`sardonyx bench` and `sardonyx profile`."""

import itertools
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from encoders import encoder
from sardonyx._cli import profile, units
from sardonyx._measure.contest import Contest, find_knee, hold_contest
from sardonyx._measure.isolation import IsolatedSubject, SubjectError
from sardonyx._measure.load import is_too_busy
from sardonyx._measure.roofline import Limits
from sardonyx._measure.runtimes import Runtime
from sardonyx._measure.subject import Subject
from sardonyx._system import usage
from support import random
from systems import IS_WINDOWS, pin_process, processors_of

BRIEFLY = ("--seconds", 0.03)


def test_bench_measures_each_runtime_at_each_thread_count(cli, dense):
    # Windows counts CPU time in ticks of 16 ms, so a briefer run may show none.
    report = cli("bench", dense, "--vs", "onnxruntime", "-t", "2,1", "--seconds", 0.3, "--json").json
    assert [contest["threads"] for contest in report["contests"]] == [1, 2]
    assert report["knee"] in (1, 2)
    results = report["contests"][0]["results"]
    assert list(results) == ["sardonyx", "onnxruntime"]
    assert results["onnxruntime"]["difference"] < 1e-5
    for result in results.values():
        assert 0 < result["seconds"] <= result["p95_seconds"]
        assert 0 < result["cores_busy"] < 1.5
        assert 0 < result["peak_bytes"] < 100e6


def test_bench_calls_one_session_from_several_threads(cli, save):
    model = save("g (float[400, 400] x) => (float[400, 400] y) { y = MatMul(x, x) }")
    report = cli("bench", model, "--callers", 4, "-t", 1, "--seconds", 0.3, "--json").json
    result = report["contests"][0]["results"]["sardonyx"]
    assert result["seconds"] <= result["p95_seconds"] <= result["p99_seconds"]
    # Only calls that overlap can take longer together than the clock shows.
    assert result["calls_per_second"] * result["p99_seconds"] > 2
    assert "Calls/s" in cli("bench", model, "--callers", 2, *BRIEFLY).out


def test_bench_shows_a_table_and_its_findings(cli, dense):
    shown = cli("bench", dense, "--vs", "onnxruntime", "-t", "1,2", *BRIEFLY).out
    for expected in ("CPU/run", "the speed of onnxruntime", "Outputs agree", "knee"):
        assert expected in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-t 1,0", "such as 1,2,4"),
        ("-t two", "such as 1,2,4"),
        ("--seconds 0", "positive"),
        ("-s x=1,3", "'x'"),
    ],
)
def test_bench_refuses_bad_input(cli, dense, options, cause):
    assert cause in cli("bench", dense, *options.split(), status=1).err


def test_start_up_includes_creation_even_if_the_first_run_is_the_quickest(dense, monkeypatch):
    durations = itertools.chain([0], itertools.repeat(0.2))

    def load(*_arguments, **_options):
        time.sleep(0.01)
        return lambda _feed: time.sleep(next(durations))

    monkeypatch.setattr(Runtime, "load", load)
    assert Subject("sardonyx", dense, [{}], 1).start().seconds >= 0.01


def test_bench_warns_of_a_machine_that_others_keep_busy(cli, dense):
    allowed = processors_of()
    pin_process({min(allowed)})
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            assert "too busy" in cli("bench", dense, "-t", 1, "--seconds", 0.6).err
        finally:
            rival.kill()
            pin_process(allowed)


@pytest.mark.parametrize(("cores", "threads", "is_busy"), [(0.1, 8, False), (3, 4, False), (3, 6, True)])
def test_work_on_spare_cores_disturbs_nothing(monkeypatch, cores, threads, is_busy):
    monkeypatch.setattr(usage, "processor_count", lambda: 8)
    assert is_too_busy(cores, threads) == is_busy


def test_a_peer_that_fails_leaves_the_others_measured(save):
    model = save("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    # ONNX Runtime takes no tuples.
    feeds = [{"x": random(2)}, {"x": (1, 2)}]
    contest = hold_contest(model, feeds, peers=["onnxruntime"], threads=1, seconds=0.01, starts=2)
    assert (list(contest.results), list(contest.errors)) == (["sardonyx"], ["onnxruntime"])
    assert contest.ratio("onnxruntime") is None


def test_a_process_that_dies_is_an_error(dense):
    subject = IsolatedSubject("sardonyx", dense, [{"x": random(1, 64)}], 1)
    subject._process.kill()
    with pytest.raises(SubjectError, match="exit status 1" if IS_WINDOWS else "Killed"):
        subject.start()
    subject.close()


@pytest.mark.parametrize(("latencies", "knee"), [([8, 4, 3.8], 2), ([8, 4, 2], 4), ([1, 1.2, 2], 1)])
def test_the_knee_is_where_threads_stop_paying(latencies, knee):
    results = [{"sardonyx": SimpleNamespace(seconds=seconds)} for seconds in latencies]
    assert find_knee(list(map(Contest, (1, 2, 4), results))) == knee


def test_profile_counts_the_work_of_one_run(cli, dense):
    report = cli("profile", dense, "-s", "batch=16", "-t", 1, *BRIEFLY, "--json").json
    assert report["runs"] > 1
    assert {step["calls"] for step in report["steps"]} == {1}
    assert report["total"]["flops"] == pytest.approx(2 * 16 * 64 * 32, rel=0.05)
    assert report["total"]["seconds"] == pytest.approx(sum(step["seconds"] for step in report["steps"]))
    assert report["limits"]["flops_per_second"] > 1e8


def test_profile_shows_steps_and_limits(cli, dense, monkeypatch):
    monkeypatch.setattr(Limits, "measure", lambda _threads: Limits(100e9, 10e9))
    shown = cli("profile", dense, *BRIEFLY, "--top", 1).out
    for expected in ("Slowest steps (1 of", "GFLOP/s", "limits: 100 GFLOP/s, 10.0 GB/s"):
        assert expected in shown


def test_profile_says_which_result_kept_a_fusion_from_applying(cli, save):
    model = save(
        "g (float[1, 4, 8, 8] x) => (c, y) { c = Conv(x, w) y = Relu(c) }",
        w=random(4, 4, 1, 1),
    )
    notes = cli("profile", model, *BRIEFLY, "--json").json["rewrites"]
    assert "the result of its Conv is also used elsewhere" in {note["declined_because"] for note in notes}


@pytest.mark.parametrize(("outputs", "suggests"), [("h", True), ("y", False)])
def test_profile_suggests_skipping_padding(cli, tmp_path, outputs, suggests):
    path = tmp_path / "encoder.onnx"
    path.write_bytes(encoder("mean", outputs=outputs).SerializeToString())
    assert ("session.skip_padding" in cli("profile", path, "-s", "s=8", *BRIEFLY).out) == suggests


@pytest.mark.parametrize(
    ("shapes", "warns"), [("", True), ("-s h=4", True), ("-s h=4 -s w=0", False), ("-s x=1,4,4", False)]
)
def test_sizes_that_were_guessed_get_a_warning(cli, save, shapes, warns):
    model = save("g (float[n, h, w] x) => (float[n, h, w] y) { y = Neg(x) }")
    assert ("add --shape x=SIZES" in cli("run", model, *shapes.split()).err) == warns


@pytest.mark.parametrize(
    ("graph", "weights", "shapes"),
    [
        (
            "g (float[n, h, w, 3] x) => (y) { t = Transpose <perm = [0, 3, 1, 2]> (x) y = Conv(t, k) }",
            (1, 3, 7, 7),
            {"x": [1, 32, 32, 3]},
        ),
        (
            """g (float[?, 1, ?] x, float[1, ?, 1] state) => (y) {
                t = Conv(x, k)
                batch_first = Transpose <perm = [1, 0, 2]> (state)
                y = Concat <axis = 2> (t, batch_first)
            }""",
            (1, 1, 100),
            {"x": [1, 1, 256], "state": [1, 1, 1]},
        ),
    ],
)
def test_open_sizes_grow_until_the_model_runs(cli, save, graph, weights, shapes):
    assert cli("verify", save(graph, k=random(*weights)), "--json").json["inputs"] == shapes


def test_profile_groups_declined_rewrites_by_reason(capsys):
    notes = [("Gelu", "a", "shared"), ("Gelu", "b", "shared"), ("Gelu", "c", "")]
    profile._show_rewrites(
        [dict(zip(("rule", "node", "declined_because"), note, strict=True)) for note in notes]
    )
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Gelu", "1"] in rows
    assert ["Gelu", "2", "a", "shared"] in rows


@pytest.mark.parametrize(
    ("seconds", "text"), [(4.2e-5, "42.0 us"), (0.9999e-3, "1.00 ms"), (0.1234, "123 ms"), (0, "0.00 us")]
)
def test_durations_have_three_digits(seconds, text):
    assert units.duration(seconds) == text
