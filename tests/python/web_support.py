"""Drives the package from Python. Nothing here needs Sardonyx's native build."""

import base64
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper
from playwright.sync_api import Error

from web.tab import Tab, decode, encode

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / "node_modules/.bin"
_PAGE = "/tests/web/page"


def model(graph, **constants):
    """The bytes of a graph in ONNX's text syntax. Keyword arguments become initializers."""
    parsed = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    parsed.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return parsed.SerializeToString()


WEIGHTS = np.arange(64 * 48, dtype=np.float32).reshape(64, 48) % 7 - 3
#: Its sums are of small integers, so every runtime gives exactly `ROWS @ WEIGHTS`.
PRODUCT = model("g (float[n, 64] x) => (float[n, 48] y) { y = MatMul(x, weights) }", weights=WEIGHTS)
ROWS = np.arange(3 * 64, dtype=np.float32).reshape(3, 64) % 5


def assert_multiplies(session):
    np.testing.assert_array_equal(session.run(x=ROWS)["y"], ROWS @ WEIGHTS, strict=True)


@dataclass(frozen=True)
class Site:
    #: Two origins with the same files. The first is cross-origin isolated, and the second open to others.
    isolated: str
    plain: str
    entry: str
    files: Path

    def publish(self, name, content):
        """The URL of these bytes, or of this file or folder."""
        path = self.files / name
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
        return f"/files/{name}"


@contextmanager
def visit(browser, url, prepare=None, **options):
    """A tab with its console in `log`. An uncaught error, or a request to another host, fails the test."""
    with browser.new_context(**options) as context:
        faults = []

        def note(request):
            if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", request.url):
                faults.append(f"a request for {request.url}")

        context.on("request", note)
        context.on("weberror", lambda report: faults.append(report.error))
        tab = Tab(context.new_page())
        tab.log = []
        tab.page.on("console", lambda message: tab.log.append(f"{message.type}: {message.text}"))
        if prepare:
            prepare(tab.page)
        tab.page.goto(url)
        yield tab
        assert not faults


def eventually(page, condition, seconds=20):
    """Whether it comes to hold. The page's events are served meanwhile."""
    end = time.monotonic() + seconds
    while not condition() and time.monotonic() < end:
        page.wait_for_timeout(100)
    return condition()


def refused(pattern):
    """Expects a rejection with an Error. A trap is no clear message, and the stack is no part of one."""
    return pytest.raises(
        Error, match=rf"^Page\.evaluate: (Type)?Error: (?!.*engine has stopped).*(?:{pattern})"
    )


def in_base64(content):
    return {"base64": base64.b64encode(content).decode()}


class Runtime:
    """The calls of page/sessions.js."""

    def __init__(self, tab, entry, in_worker=False, **flags):
        self.tab = tab
        self._way = (f"{_PAGE}/worker.js", "forward") if in_worker else (f"{_PAGE}/sessions.js",)
        self.call("load", entry, flags)

    def call(self, *arguments):
        return self.tab.call(*self._way, *arguments)

    def create(self, source, **options):
        """`source` is a URL, bytes, or what `materialize` in page/sessions.js takes."""
        source = in_base64(source) if isinstance(source, bytes) else source
        return Session(self, **self.call("create", source, options))


@dataclass
class Session:
    runtime: Runtime
    number: int
    inputs: list
    outputs: list

    def run(self, **feed):
        return decode(self.runtime.call("run", self.number, encode(feed)))

    def inspect(self):
        return self.runtime.call("inspect", self.number)

    def release(self):
        self.runtime.call("release", self.number)


def copy_project(name, folder):
    shutil.copytree(ROOT / "tests/web/projects" / name, folder, dirs_exist_ok=True)
    return folder


def output_of(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def serving(*command):
    """Runs a command that ends in one of Vite's servers, on a free port, and yields its URL."""
    environment = os.environ | {"NO_COLOR": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--port=0"], env=environment, text=True, **pipes) as server:
        try:
            urls = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stdout)
            url = next(filter(None, urls), None)
            assert url, f"{command} ended before it served anything"
            yield url[0]
        finally:
            server.terminate()
