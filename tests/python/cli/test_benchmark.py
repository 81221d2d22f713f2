"""The project's benchmark, `bench/run.py`, on a small workload of its own."""

import dataclasses
import json
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import run
import zoo
from cached import SharedMemory
from chart import draw_chart
from results import Machine, Results, Row, geometric_mean
from sardonyx._cli.terminal import CommandError
from sardonyx._measure.contest import Contest, Measurement
from sardonyx._measure.roofline import Limits
from support import random
from tables import markdown


def row(title, ours, theirs, difference=0.0):
    results = {
        name: Measurement("1.0", seconds, [seconds], seconds, 9, 1.0, seconds, 0.5, 10**6, apart)
        for name, seconds, apart in [("sardonyx", ours, None), ("onnxruntime", theirs, difference)]
    }
    return Row(title, title, 1e-4, Contest(1, results), 0.8)


@pytest.fixture
def results():
    rows = [row("Fast <&>", 1e-3, 8e-3), row("Slow", 2e-3, 1e-3), row("Wrong", 1e-3, 1, difference=0.5)]
    return Results(Machine("Some CPU", 2, "avx2", "3"), ["onnxruntime"], {1: Limits(1e11, 1e10)}, rows)


def test_wrong_outputs_earn_no_ratio(results):
    assert [each.is_sound for each in results.rows] == [True, True, False]
    assert geometric_mean(results.rows, "onnxruntime") == pytest.approx(2)


def test_latencies_are_compared_round_by_round():
    # The machine halves its speed between the two turns of the third round.
    rounds = {"sardonyx": [1, 1, 1, 2, 2], "onnxruntime": [1.5, 1.5, 3, 3, 3]}
    results = {name: SimpleNamespace(round_seconds=seconds) for name, seconds in rounds.items()}
    assert Contest(1, results).ratio("onnxruntime") == 1.5


def test_markdown_shows_losses_too(results):
    text = markdown(results)
    assert "on 1 thread: the median is 4.25x, and the worst 0.50x." in text
    assert "| Fast <&> | 1.00 ms | 8.00 ms | 8.00x | 0 | 80% |" in text
    assert "| Slow | 2.00 ms | 1.00 ms | 0.50x | 0 | 80% |" in text
    assert "| Geometric mean |  |  | 2.00x |" in text
    assert "Wrong: outputs differ from ONNX Runtime's by 5.0e-01" in text


def test_markdown_shows_what_the_cache_saves(results):
    results.rows = [dataclasses.replace(each, cached_startup_seconds=0.05) for each in results.rows]
    results.shared_memory = SharedMemory("Big", 10**8, 4 * 10**8, 5 * 10**8)
    text = markdown(results)
    assert "| Slow | 500 ms | 500 ms | 1.00x | 50.0 ms | 10.00x |" in text
    assert "| Wrong | 500 ms | 500 ms | - | 50.0 ms | - |" in text
    assert "| Big | 100 MB | 400 MB | 500 MB | 5.00x |" in text


def test_padded_batches_stay_out_of_the_means(results):
    results.padded_rows = [row("Padded", 1e-3, 1)]
    text = markdown(results)
    assert "| Padded | 1.00 ms | 1.00 s | 1000.00x | 1 |" in text
    assert "| Geometric mean |  |  | 2.00x |" in text


def test_the_charts_bars_grow_with_the_logarithm(results):
    chart = ElementTree.fromstring(draw_chart(results))
    fast, slow, wrong, mean = [float(bar.get("width")) for bar in chart.findall("{*}rect")[2:]]
    assert (fast, wrong, mean) == pytest.approx((3 * slow, 0, slow), abs=0.3)
    assert "Fast <&>" in chart.itertext()


def test_selects_by_name_and_group():
    assert all("core" in each.groups for each in run.select_workloads([], None))
    other = next(each for each in zoo.WORKLOADS.values() if "core" not in each.groups)
    assert run.select_workloads([other.name], None) == [other]
    assert len(run.select_workloads([other.name], ["core"])) == len(run.select_workloads([], ["core"])) + 1
    with pytest.raises(CommandError, match="No workload absent"):
        run.select_workloads(["absent"], None)
    with pytest.raises(CommandError, match="got 'tvm'"):
        run.select_peers("onnxruntime,tvm")


def test_runs_from_end_to_end(dense, tmp_path, monkeypatch, capsys):
    feeds = [{"x": random(batch, 64)} for batch in (1, 8)]
    workload = zoo.Workload("dense", "Dense", frozenset(), SimpleNamespace(path=lambda: dense), lambda: feeds)
    monkeypatch.setattr(zoo, "WORKLOADS", {"dense": workload})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SARDONYX_CACHE_DIR", str(tmp_path / "users-cache"))
    options = "dense --threads 1 --peers onnxruntime --seconds 0.03 --json --markdown out.md --chart out.svg"
    monkeypatch.setattr(sys, "argv", ["run.py", *options.split()])
    assert run.main() == 0
    report = json.loads(capsys.readouterr().out)
    (measured,) = report["rows"]
    ratio = measured["ratios"]["onnxruntime"]["seconds"]
    assert report["geometric_means"]["1"]["onnxruntime"]["seconds"] == pytest.approx(ratio)
    assert measured["share_of_limit"] > 0
    assert measured["cached_startup_seconds"] > 0
    assert not (tmp_path / "users-cache").exists()
    for file in ("out.md", "out.svg"):
        assert f"{ratio:.2f}x" in (tmp_path / file).read_text()
