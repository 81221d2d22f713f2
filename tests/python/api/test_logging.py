"""Where messages go."""

import sys

import pytest

import sardonyx
from api.models import PAIR


def cause_a_warning(**settings):
    options = sardonyx.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spining", "0")
    for name, value in settings.items():
        setattr(options, name, value)
    sardonyx.InferenceSession(PAIR, options)


@pytest.fixture(autouse=True)
def _restore_the_log():
    yield
    sardonyx.set_default_logger_callback(None)
    sardonyx.set_default_logger_severity(2)


def test_the_logid_marks_a_sessions_messages(capfd):
    cause_a_warning(logid="ranker\x1b")
    assert capfd.readouterr().err.startswith("sardonyx warning [ranker?]: The config entry")


def test_a_callback_takes_the_messages_at_its_severity(capfd):
    calls = []
    sardonyx.set_default_logger_callback(lambda *fields: calls.append(fields), severity=3)
    cause_a_warning()
    cause_a_warning(logid="ranker", log_severity_level=2)
    ((*fields, message),) = calls
    assert (fields, capfd.readouterr().err) == ([2, "sardonyx", "ranker", ""], "")
    assert "allow_spining" in message

    sardonyx.set_default_logger_callback(None)
    cause_a_warning(log_severity_level=2)
    assert (len(calls), message in capfd.readouterr().err) == (1, True)


@pytest.mark.parametrize(("callback", "errors"), [(lambda *_: 1 / 0, 1), (lambda *_: cause_a_warning(), 0)])
def test_what_a_callback_cannot_take_goes_to_standard_error(capfd, monkeypatch, callback, errors):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    sardonyx.set_default_logger_callback(callback)
    cause_a_warning()
    assert (capfd.readouterr().err.count("allow_spining"), len(reported)) == (1, errors)


def test_a_callback_may_stay_set_at_exit(python):
    assert python("import sardonyx; sardonyx.set_default_logger_callback(print); print('set')") == "set"
