"""Memory comes back, and what cannot fit in 32 bits is an error after which the page goes on."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from web_support import PRODUCT, assert_multiplies, eventually, model, refused
from zoo import WORKLOADS

MB = 1_000_000
TOO_LARGE = "(?i:memory|too large)"

ONE = np.ones((), np.float32)
EXPAND = model("g (float x, int64[2] shape) => (float[a, b] y) { y = Expand(x, shape) }")
# The sums keep the large tensor from being optimised away.
LAST_SUM = model(
    """g (float x, int64[2] shape) => (float[1] y) {
        ones = Expand(x, shape)
        sums = CumSum(ones, one)
        y = GatherND(sums, last)
    }""",
    one=np.array(1),
    last=np.array([[-1, -1]]),
)


def resident_bytes(browser):
    """Of all pages, by the system's account."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    reports = [
        Path(f"/proc/{each['id']}/status").read_text() for each in processes if each["type"] == "renderer"
    ]
    return 1024 * sum(int(size) for report in reports for size in re.findall(r"RssAnon:\s*(\d+)", report))


@pytest.mark.parametrize(
    "flags", [{"numThreads": 1}, {"numThreads": 2}, {"numThreads": 2, "proxy": True}], ids=str
)
def test_release_gives_memory_back_to_the_system(start, browser, site, flags):
    workload = WORKLOADS["minilm-16"]
    url = site.publish("minilm.onnx", workload.model())
    runtime = start(**flags)
    bystander = runtime.create(PRODUCT)
    before = resident_bytes(browser)

    session = runtime.create(url)
    session.run(**workload.feeds()[0])
    assert resident_bytes(browser) > before + 90 * MB
    session.release()
    assert eventually(runtime.tab.page, lambda: resident_bytes(browser) < before + 45 * MB)
    assert_multiplies(bystander)


def test_a_worker_that_is_ended_right_after_release_takes_its_memory_along(start, browser, site):
    url = site.isolated + site.publish("minilm.onnx", WORKLOADS["minilm-16"].model())
    page = start().tab.page
    before = resident_bytes(browser)
    script = f"""
        const ort = await import("{site.isolated}{site.entry}");
        await (await ort.InferenceSession.create("{url}", {{ intraOpNumThreads: 3 }})).release();
        postMessage("released");"""
    program = """async (script) => {
        const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
        const worker = new Worker(url, { type: "module" });
        await new Promise((onmessage, onerror) => Object.assign(worker, { onmessage, onerror }));
        worker.terminate();
    }"""
    page.evaluate(program, script)
    assert eventually(page, lambda: not page.workers and resident_bytes(browser) < before + 75 * MB)


def test_sessions_runs_and_failures_that_come_and_go_leave_nothing(start, site):
    runtime = start(numThreads=1)
    # Small models share a memory, which this one keeps in being.
    bystander = runtime.create(PRODUCT)
    length = 500_000
    table = model("g (float[n] x) => (float[n] y) { y = Add(x, table) }", table=np.ones(length, np.float32))
    sound, cut = site.publish("table.onnx", table), site.publish("cut.onnx", table[:-100])

    def size_after(rounds):
        assert runtime.call("churn", sound, length, rounds) == 0
        assert runtime.call("churn", sound, length + 1, rounds) == rounds
        assert runtime.call("churn", cut, length, rounds) == rounds
        return bystander.inspect()["memoryBytes"]

    fresh = bystander.inspect()["memoryBytes"]
    assert fresh < size_after(2) == size_after(15)


@pytest.mark.parametrize(
    "shape",
    [
        (1, 2**30 - 2**12),  # Just under 4 GB.
        (1, 2**30 - 1),  # Rounding its bytes up gives 0 in 32 bits.
        (2**15, 2**15),  # Its bytes are 0 in 32 bits.
        (1, 2**30 + 4),  # They are 16.
        (2**16, 2**16),  # Its elements are 0.
        (1, 2**32 + 4),
        (2**31, 2**31),
    ],
    ids=str,
)
@pytest.mark.parametrize("graph", [EXPAND, LAST_SUM], ids=["output", "intermediate"])
def test_a_result_that_cannot_fit(lasting, graph, shape):
    session = lasting(numThreads=2).create(graph)
    with refused(TOO_LARGE):
        session.run(x=ONE, shape=np.array(shape))
    assert session.run(x=ONE, shape=np.array([1, 1]))["y"].item() == 1


def test_addresses_above_2_gb(start):
    shape = (2**13, 2**15 + 2**12)
    session = start(numThreads=2).create(LAST_SUM)
    assert session.run(x=ONE, shape=np.array(shape))["y"].item() == shape[1]
    assert session.inspect()["memoryBytes"] > 2 * 4 * math.prod(shape) > 2**31


@pytest.mark.parametrize("flags", [{}, {"proxy": True}], ids=["page", "proxy"])
@pytest.mark.parametrize("size", [2**32 - 2**20, 2**32 + 100, 7 * 10**9])
def test_a_model_that_cannot_fit(lasting, site, tmp_path, flags, size):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(size)
    url = site.publish("huge.bin", tmp_path / "sparse")
    runtime = lasting(**flags)
    with refused(rf"huge\.bin.*{TOO_LARGE}"):
        runtime.create(url)
    with refused(rf"huge\.bin.*{TOO_LARGE}"):
        runtime.create(PRODUCT, externalData=[url])
    assert_multiplies(runtime.create(PRODUCT))
