"""`make gpu-check`, on a few of its models."""

import dataclasses
import json
import sys

import pytest

import vulkan.on_device  # noqa: F401
from gpu_check import __main__ as command
from gpu_check import card, cores, models
from sardonyx._cli.terminal import CommandError
from sardonyx._measure.roofline import Limits

CARD = card.Card(0, {}, Limits(1e9, 1e9))


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["gpu_check", "--seconds", "0.01", *arguments])
    return command.main()


def test_from_end_to_end(monkeypatch, capsys):
    assert run(monkeypatch, "--json", "Softmax", "attention to", "Inverted") == 0
    report = json.loads(capsys.readouterr().out)
    assert min(report["limits"].values()) > 1e6
    assert [each["limited_by"] for each in report["models"]][::2] == ["arithmetic", "memory"]
    assert all(each["difference"] < 1e-4 and each["share_of_limit"] > 0 for each in report["models"])
    assert report["cores"][0]["speedup"] == 1


@pytest.mark.heavy
@pytest.mark.parametrize("trial", models.trials(16), ids=lambda trial: trial.title)
def test_every_model(trial):
    assert card.try_on(CARD, trial, 0).problem is None


def test_a_wrong_result_or_a_refusal_is_a_failure():
    trial = next(each for each in models.trials(16) if each.title == "Softmax")
    exacting = dataclasses.replace(trial, graph=dataclasses.replace(trial.graph, tolerance=1e-12))
    outcome = card.try_on(CARD, exacting, 0)
    assert "of the CPU's result" in outcome.problem
    assert outcome.seconds is None
    assert (
        "no option 'absent'"
        in card.try_on(dataclasses.replace(CARD, options={"absent": "1"}), trial, 0).problem
    )
    assert "Right: 0 of 1" in command.verdict([outcome], [])[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "99"], "no Vulkan device 99"),
        (["--option", "x"], "KEY=VALUE"),
        (["Absent"], "No model's title"),
    ],
)
def test_bad_arguments(monkeypatch, arguments, message):
    with pytest.raises(CommandError, match=message):
        run(monkeypatch, *arguments)


def test_thread_counts():
    assert [cores.thread_counts(each) for each in (1, 2, 12)] == [[1], [1, 2], [1, 2, 4, 8, 12]]
