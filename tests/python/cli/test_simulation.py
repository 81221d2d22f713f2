"""The simulation behind bench/scaling.py."""

import pytest

from simulation import Costs, Recorder, Step, predict
from support import node_model, random

FREE = Costs(hand_over=0, turn=0, wake_up=0, system_call=0)


@pytest.mark.parametrize(("threads", "time"), [(1, 13), (2, 7), (4, 5), (64, 3)])
def test_without_costs_tasks_are_dealt_out(threads, time):
    assert predict([Step("", 1, [[2] * 6])], threads, FREE) == [time]


def test_a_thread_that_is_done_takes_over_from_a_slow_one():
    assert predict([Step("", 0, [[9, 1, 1, 1, 1, 1]])], 2, FREE) == [9]


def test_workers_that_fell_asleep_come_late():
    costs = Costs(hand_over=1, turn=0, wake_up=50, system_call=5, spin=500)
    job = [[100, 100]]
    assert predict([Step("", 400, job)], 2, costs) == [400 + 1 + 100 + 1]
    assert predict([Step("", 600, job)], 2, costs) == [600 + 1 + 50 + 100 + 1]


def test_a_recording_holds_each_steps_tasks_as_split_for_that_many_threads(tmp_path):
    model, feed = node_model("MatMul", [random(512, 256), random(256, 512)], constant=[1])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    tasks = {}
    for threads in (1, 2, 16):
        recorder = Recorder(tmp_path / "model.onnx", feed, threads)
        for _ in range(3):
            recorder.record_run()
        _, product = recorder.steps()
        assert "512x256" in product.name
        tasks[threads] = sum(map(len, product.jobs))
    assert 0 == tasks[1] < tasks[2] < tasks[16]
    assert tasks[16] >= 16
