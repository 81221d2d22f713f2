"""Loads models through the cache of compiled models, and says what the cache did."""

import contextlib
import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import onnx

import sardonyx
from support import parse, random

EVENTS = {
    "read": "is read from",
    "written": "is written to",
    "dropped": "is dropped",
    "not kept": "is not kept",
    "not used": "is not used",
    "not cached": "is not cached",
    "compiled again": "is compiled again",
}


@contextlib.contextmanager
def logged():
    messages = []
    sardonyx.set_default_logger_callback(lambda *fields: messages.append(fields[-1]), severity=1)
    try:
        yield messages
    finally:
        sardonyx.set_default_logger_callback(None)
        sardonyx.set_default_logger_severity(2)


@contextlib.contextmanager
def expecting(*events):
    with logged() as messages:
        yield messages
    assert [event for text in messages for event, words in EVENTS.items() if words in text] == list(events)


def options_for(folder, **config):
    options = sardonyx.SessionOptions()
    options.intra_op_num_threads = 1
    for key, value in {"session.cache_dir": folder, **config}.items():
        options.add_session_config_entry(key, str(value))
    return options


def load(source, folder, *events, **config):
    with expecting(*events):
        return sardonyx.InferenceSession(source, options_for(folder, **config))


def entries(folder):
    return sorted(folder.glob("*/*.model"))


def flip(path, position):
    with path.open("r+b", buffering=0) as file:
        file.seek(position)
        byte = file.read(1)[0]
        file.seek(position)
        file.write(bytes([byte ^ 0x40]))


ROWS, WIDTH = 2048, 256


def embedder(seed=0, rows=ROWS):
    """It has a table, a packed weight, a constant that stays as it is, and a small one."""
    return parse(
        """g (int64[n] ids) => (float[n, 1024] y) {
            found = Gather(table, ids)
            product = MatMul(found, w)
            curved = Tanh(product)
            scaled = Pow(base, curved)
            y = Add(scaled, half)
        }""",
        table=random(rows, WIDTH, seed=seed),
        w=random(WIDTH, 1024, seed=seed) / 16,
        base=np.abs(random(1024, seed=seed)),
        half=np.float32(0.5),
    )


def save(model, path, external=False):
    path.parent.mkdir(exist_ok=True)
    (path.parent / "weights").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="weights")
    return path


def answer(session, ids=range(ROWS)):
    return session.run(None, {"ids": np.array(ids, np.int64)})[0].tobytes()


def uncached(source, ids=range(ROWS)):
    return answer(load(source, ""), ids)


def start(script, *arguments):
    """A process in which the names of this module are at hand."""
    prelude = "import os, sys, pathlib, zlib\nfrom model_cache import *\n"
    return subprocess.Popen(
        # Without the site's hooks, of which an editable install's would overrule the path.
        [sys.executable, "-S", "-c", prelude + textwrap.dedent(script), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def mapped_kilobytes(entry):
    """How much of the file is resident in this process; None if it is not mapped."""
    with open("/proc/self/smaps", encoding="utf-8") as maps:  # noqa: PTH123
        sizes = re.findall(rf"{re.escape(str(entry))}\n(?:.*\n)*?Rss: +(\d+)", maps.read())
    return sum(map(int, sizes)) if sizes else None
