"""Threads on a page that is cross-origin isolated, and the reason on one that is not."""

import numpy as np
import onnxruntime
import pytest

from web_support import PRODUCT, assert_multiplies, eventually
from zoo import WORKLOADS


@pytest.mark.parametrize("simd", ["relaxed", "fixed"])
@pytest.mark.parametrize("name", ["minilm-128", "minilm-int8", "ocr-cls", "silero-vad", "magika"])
def test_real_models_give_onnx_runtimes_results_and_the_same_bits_on_any_threads(lasting, site, name, simd):
    workload = WORKLOADS[name]
    url, (feed,) = site.publish(f"{name}.onnx", workload.model()), workload.feeds()
    results = []
    for threads in (1, 3):
        session = lasting(simd=simd).create(url, intraOpNumThreads=threads)
        assert session.inspect()["threads"] == threads
        results.append(session.run(**feed))
        session.release()

    peer = onnxruntime.InferenceSession(workload.model())
    for output, expected in zip(session.outputs, peer.run(session.outputs, feed), strict=True):
        one, several = (result[output] for result in results)
        assert one.tobytes() == several.tobytes()
        bound = workload.tolerance * abs(expected).max()
        np.testing.assert_allclose(one, expected, rtol=0, atol=bound, strict=True)


def test_each_further_thread_is_a_worker_that_ends_with_the_session(start):
    runtime = start(numThreads=3)
    session = runtime.create(PRODUCT)
    assert_multiplies(session)
    assert "whyOneThread" not in session.inspect()
    page = runtime.tab.page
    assert len(page.workers) == 2
    session.release()
    assert eventually(page, lambda: not page.workers)


@pytest.mark.parametrize("place", [{}, {"in_worker": True}, {"proxy": True}], ids=["page", "worker", "proxy"])
def test_without_isolation_it_runs_on_one_and_says_why(start, place):
    runtime = start(isolated=False, numThreads=2, **place)
    session = runtime.create(PRODUCT)
    assert_multiplies(session)
    facts = session.inspect()
    assert facts["threads"] == 1
    assert "cross-origin isolated" in facts["whyOneThread"]
    (line,) = runtime.tab.log
    assert "Cross-Origin-Embedder-Policy" in line


@pytest.mark.parametrize(("allowed", "threads"), [("'self'", 2), ("'none'", 1)])
def test_a_content_security_policy_on_workers(start, allowed, threads):
    runtime = start(numThreads=2)
    policy = f"script-src 'self' 'wasm-unsafe-eval'; worker-src {allowed}"
    tag = f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    runtime.tab.page.evaluate("(tag) => document.head.insertAdjacentHTML('beforeend', tag)", tag)
    session = runtime.create(PRODUCT)
    assert_multiplies(session)
    facts = session.inspect()
    assert facts["threads"] == threads
    assert ("whyOneThread" in facts) == (threads == 1)
