"""Where a session can live, what it can load, and what it says when it cannot."""

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data
from playwright.sync_api import Error

from web.server import serve
from web.tab import PAGE, decode, encode
from web_support import PRODUCT, ROWS, WEIGHTS, assert_multiplies, in_base64, model, refused

PLACES = {
    "page": {},
    "worker": {"in_worker": True},
    "proxy": {"proxy": True},
}


@pytest.fixture(scope="module", params=PLACES)
def runtime(request, lasting):
    """The tests share it, so each also shows that the errors before it did no harm."""
    return lasting(numThreads=2, **PLACES[request.param])


@pytest.fixture(scope="module")
def outside():
    """PRODUCT with its weights in the middle of a file, and that file."""
    product = onnx.load_from_string(PRODUCT)
    (weights,) = product.graph.initializer
    set_external_data(weights, "weights.bin", offset=24, length=WEIGHTS.nbytes)
    weights.ClearField("raw_data")
    return product.SerializeToString(), bytes(24) + WEIGHTS.tobytes() + bytes(5)


def test_a_model_loads_from_a_url(runtime, site):
    path = site.publish("a model.onnx", PRODUCT)
    for url in (path, f"../../..{path}", f"{site.plain}{path}?v=1"):
        assert_multiplies(runtime.create(url))


@pytest.mark.parametrize("form", ["Uint8Array", "ArrayBuffer", "view"])
def test_a_model_loads_from_bytes(runtime, form):
    assert_multiplies(runtime.create(in_base64(PRODUCT) | {"as": form}))


@pytest.mark.parametrize("form", ["URL", "Uint8Array", "ArrayBuffer", "Blob", "view"])
@pytest.mark.parametrize("path", ["weights.bin", "./weights.bin"])
def test_external_data(runtime, site, outside, form, path):
    graph, weights = outside
    data = site.publish("other-name.bin", weights) if form == "URL" else in_base64(weights) | {"as": form}
    assert_multiplies(runtime.create(graph, externalData=[{"path": path, "data": data}]))


def test_external_data_that_is_missing_or_short(runtime, outside):
    graph, weights = outside
    with refused(r"weights\.bin.*externalData"):
        runtime.create(graph)
    with refused(r"missing\.bin.*404"):
        runtime.create(graph, externalData=[{"path": "weights.bin", "data": "/files/missing.bin"}])
    with refused(r"weights\.bin"):
        runtime.create(graph, externalData=[{"path": "weights.bin", "data": in_base64(weights[:-6])}])


@pytest.mark.parametrize(("models", "data_files"), [(1, 7), (7, 0)])
def test_more_files_than_a_browser_has_connections(open_page, package, site, tmp_path, models, data_files):
    """A response that may not be stored keeps its connection until it is read."""
    large = model("g (float x) => (float y) { y = Neg(x) }", unused=np.zeros(16_000_000, np.uint8))
    (tmp_path / "large").write_bytes(large)
    program = """async ([entry, models, dataFiles]) => {
        const { InferenceSession } = await import(entry);
        const urls = (length) => Array.from({ length }, (_, i) => `/large?${length}-${i}`);
        const externalData = urls(dataFiles);
        const loads = urls(models).map((url) => InferenceSession.create(url, { externalData }));
        const patience = new Promise((resolve) => setTimeout(resolve, 40_000, []));
        return (await Promise.race([Promise.all(loads), patience])).length;
    }"""
    with serve(
        {"": PAGE, "package": package, "large": tmp_path / "large"}, {"Cache-Control": "no-store"}
    ) as url:
        assert open_page(url).page.evaluate(program, [site.entry, models, data_files]) == models


def test_a_wrong_url(runtime):
    with refused(r"missing\.onnx.*404"):
        runtime.create("/files/missing.onnx")
    with refused("HTML"):
        runtime.create("/index.html")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (PRODUCT[:-4000], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ],
    ids=["empty", "cut", "pointer"],
)
def test_a_damaged_model(runtime, content, cause):
    with refused(cause):
        runtime.create(content)
    assert_multiplies(runtime.create(PRODUCT))


def test_no_changed_byte_of_a_model_stops_the_engine(lasting):
    runtime = lasting(numThreads=1)
    bystander = runtime.create(PRODUCT)
    sound = model(
        """g (float[1, 2, 5, 5] x) => (float[3, n] y) {
            c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, filters)
            y = Reshape(c, shape)
        }""",
        filters=np.ones((3, 2, 1, 1), np.float32),
        shape=np.array([3, -1]),
    )
    refusals = 0
    for position, value in enumerate(np.random.default_rng(0).integers(1, 256, len(sound))):
        damaged = bytearray(sound)
        damaged[position] ^= value
        try:
            runtime.create(bytes(damaged)).run(x=np.ones((1, 2, 5, 5), np.float32))
        except Error:
            refusals += 1
    assert 0 < refusals < len(sound)
    assert_multiplies(bystander)


def test_deep_models_fit_the_browsers_small_stack(runtime):
    body = "v0 = Neg(x)"
    for level in range(1, 31):
        branches = (
            f"a () => (float v{level - 1}) {{ {body} }}, else_branch = b () => (float w) {{ w = Abs(x) }}"
        )
        body = f"v{level} = If<then_branch = {branches}>(yes)"
    nested = runtime.create(model(f"g (float x, bool yes) => (float v30) {{ {body} }}"))
    assert nested.run(x=np.float32(2), yes=np.True_)["v30"] == -2

    steps = "\n".join(f"v{i + 1} = Add(v{i}, v0)" for i in range(5000))
    chain = runtime.create(model(f"g (float v0) => (float v5000) {{ {steps} }}"))
    assert chain.run(v0=np.float32(1))["v5000"] == 5001

    pattern = "(" * 190 + "a" + ")*" * 190
    regex = model(f'g (string[2] x) => (bool[2] y) {{ y = RegexFullMatch<pattern = "{pattern}">(x) }}')
    assert runtime.create(regex).run(x=np.array(["a" * 5000, "b"]))["y"].tolist() == [True, False]


def test_wrong_inputs(runtime):
    session = runtime.create(PRODUCT)
    for feed in ({}, {"x": ROWS.astype(np.int32)}, {"x": ROWS[:, 1:]}, {"x": ROWS, "x2": ROWS}):
        with refused("'x2?'"):
            session.run(**feed)
    assert_multiplies(session)


def test_runs_that_overlap_keep_their_own_results(runtime):
    inputs = [np.tile(ROWS + i, (count, 1)) for i, count in enumerate([1, 0, 700, 2])]
    results = runtime.call("runTogether", runtime.create(PRODUCT).number, [encode({"x": x}) for x in inputs])
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(decode(result)["y"], x @ WEIGHTS, strict=True)


def test_a_released_session_refuses_to_run_and_others_go_on(runtime):
    released, kept = runtime.create(PRODUCT), runtime.create(PRODUCT)
    released.release()
    with refused("released"):
        released.run(x=ROWS)
    assert_multiplies(kept)


@pytest.mark.parametrize("provider", ["webgpu", {"name": "webgpu"}, "webgl", "webnn"], ids=str)
def test_a_provider_that_is_absent_is_an_error_alone_and_is_logged_in_a_list(start, provider):
    runtime = start()
    name = provider if isinstance(provider, str) else provider["name"]
    with refused(f"{name}.*'wasm'"):
        runtime.create(PRODUCT, executionProviders=[provider])
    assert not runtime.tab.log

    assert_multiplies(runtime.create(PRODUCT, executionProviders=[provider, "wasm"]))
    (line,) = runtime.tab.log
    assert line.startswith("warning")
    assert name in line


@pytest.mark.parametrize(("simd", "file"), [(True, "sardonyx-relaxed.wasm"), ("fixed", "sardonyx.wasm")])
def test_a_page_fetches_one_module_once(start, simd, file):
    runtime = start(simd=simd, numThreads=2)
    fetched = []
    runtime.tab.page.context.on("request", lambda request: fetched.append(request.url))
    for _ in range(2):
        session = runtime.create(PRODUCT)
        assert_multiplies(session)
        session.release()
    assert [url.rpartition("/")[2] for url in fetched if url.endswith(".wasm")] == [file]
    assert not runtime.tab.log


def test_a_module_that_failed_to_arrive_is_asked_for_again(start):
    runtime = start()
    runtime.tab.page.route("**/*.wasm", lambda route: route.fulfill(status=503), times=1)
    with refused(r"\.wasm.*503"):
        runtime.create(PRODUCT)
    assert_multiplies(runtime.create(PRODUCT))
