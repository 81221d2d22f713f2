"""What a site can set: where the .wasm is, and the options of sessions and runs. And faults of the host."""

import zlib

import numpy as np
import pytest

from web_support import PRODUCT, ROWS, WEIGHTS, assert_multiplies, eventually, model, refused

EMPTY_MODULE = b"\0asm\1\0\0\0"


def fetched_modules(runtime):
    urls = []
    runtime.tab.page.context.on("request", lambda request: urls.append(request.url))
    assert_multiplies(runtime.create(PRODUCT))
    return [url.split("/", 3)[3] for url in urls if url.endswith(".wasm")]


def with_session(runtime, site, graph, options, body):
    """Runs JavaScript that has `ort`, a `session`, and ones as its input `x`."""
    program = f"""async ([entry, url, options]) => {{
        const ort = await import(entry);
        const session = await ort.InferenceSession.create(url, options);
        const x = new ort.Tensor(new Float32Array(64).fill(1), [1, 64]);
        {body}
    }}"""
    url = site.publish(f"{zlib.crc32(graph)}.onnx", graph)  # A page that tests share would cache one name.
    return runtime.tab.page.evaluate(program, [site.entry, url, options])


@pytest.mark.parametrize("folder", ["/files/own/", "files/own"])
def test_a_folder_of_the_sites_own(start, site, package, folder):
    site.publish("own", package / "dist")
    runtime = start(wasmPaths=folder)
    assert fetched_modules(runtime) == ["files/own/sardonyx-relaxed.wasm"]
    assert not runtime.tab.log


def test_one_file_of_the_sites_own(start, site, package):
    runtime = start(wasmPaths={"wasm": site.publish("small.wasm", package / "dist/sardonyx.wasm")})
    assert fetched_modules(runtime) == ["files/small.wasm"]
    assert runtime.create(PRODUCT).inspect()["simd"] == "fixed"


@pytest.mark.parametrize(
    ("paths", "tried"),
    [
        ("/npm/onnxruntime-web@1.31.1/dist/", []),
        ("/npm/@huggingface/transformers@3.8.1/dist/", []),
        ("/ajax/libs/onnxruntime-web/1.22.0/", []),
        ({"wasm": "/ort-wasm-simd-threaded.jsep.wasm"}, []),
        ("/ort/", ["ort/sardonyx-relaxed.wasm"]),
        ({"wasm": "/files/renamed.wasm"}, ["files/renamed.wasm"]),
    ],
    ids=str,
)
def test_settings_that_were_meant_for_microsofts_files(start, site, paths, tried):
    site.publish("renamed.wasm", EMPTY_MODULE)
    runtime = start(wasmPaths=site.plain + paths if isinstance(paths, str) else paths)
    assert fetched_modules(runtime) == [*tried, "package/dist/sardonyx-relaxed.wasm"]
    assert [line for line in runtime.tab.log if line.startswith("warning") and "own" in line]


@pytest.mark.parametrize(
    ("url", "simd"), [("/package/dist/sardonyx.wasm", "fixed"), ("/files/other", "relaxed")]
)
def test_a_binary_is_used_if_it_is_sardonyxs(start, site, url, simd):
    site.publish("other", EMPTY_MODULE)
    runtime = start()
    program = """async ([entry, url]) => {
        (await import(entry)).env.wasm.wasmBinary = await (await fetch(url)).arrayBuffer();
    }"""
    runtime.tab.page.evaluate(program, [site.entry, url])
    assert runtime.create(PRODUCT).inspect()["simd"] == simd
    assert bool(runtime.tab.log) == (simd == "relaxed")


@pytest.mark.parametrize("flags", [{}, {"proxy": True}], ids=["page", "proxy"])
def test_a_file_that_is_no_module_of_this_version(start, site, package, flags):
    module = (package / "dist/sardonyx.wasm").read_bytes()
    version = start().tab.page.evaluate(
        "async (url) => (await import(url)).env.versions.sardonyx", site.entry
    )
    other = module.replace(version.encode(), b"9" + version.encode()[1:])
    for url, message in [
        ("/index.html", "index.html.*HTML"),
        (site.publish("cut.wasm", module[:100_000]), "cut.wasm"),
        (site.publish("other.wasm", other), "is of Sardonyx 9"),
    ]:
        runtime = start(wasmPaths={"wasm": url}, numThreads=2, **flags)
        with refused(message):
            runtime.create(PRODUCT)
        assert eventually(runtime.tab.page, lambda page=runtime.tab.page: not page.workers)


def test_a_wrong_mime_type_is_only_slower(start, site, package):
    runtime = start(wasmPaths={"wasm": site.publish("engine.bin", package / "dist/sardonyx.wasm")})
    assert_multiplies(runtime.create(PRODUCT))
    (line,) = runtime.tab.log
    assert "application/wasm" in line


def test_a_module_that_takes_too_long(start):
    runtime = start(initTimeout=50)
    runtime.tab.page.route("**/*.wasm", lambda _: None)
    with refused("initTimeout"):
        runtime.create(PRODUCT)


@pytest.mark.parametrize("announced", [None, 1, 1_500_000, 9_000_000])
def test_a_model_whose_length_is_misstated(start, site, announced):
    """As when another origin compresses it, and keeps the header that says so to itself."""
    table = np.arange(900_000, dtype=np.float32)
    url = site.publish("table.onnx", model("g (float x) => (float[n] y) { y = Add(x, table) }", table=table))
    runtime = start()
    program = """(length) => {
        const plain = fetch;
        const headers = length === null ? {} : { "Content-Length": length };
        globalThis.fetch = async (url) =>
            url.endsWith(".onnx") ? new Response((await plain(url)).body, { headers }) : plain(url);
    }"""
    runtime.tab.page.evaluate(program, announced)
    np.testing.assert_array_equal(runtime.create(url).run(x=np.zeros((), np.float32))["y"], table)


@pytest.mark.parametrize("flags", [{}, {"proxy": True}], ids=["page", "proxy"])
def test_fetches_and_preallocated_outputs(lasting, site, flags):
    graph = model(
        """g (float[n, 64] x, float[64, 48] weights)
        => (float[n, 48] y, seq(float[]) list, bfloat16[n, 64] half) {
            y = MatMul(x, weights)
            list = SequenceConstruct(x)
            half = Cast<to = 16>(x)
        }""",
        weights=WEIGHTS,
    )
    body = """
        const y = new ort.Tensor(new Float32Array(48), [1, 48]);
        const filled = await session.run({ x }, { y });
        const weights = new ort.Tensor(new Float32Array(64 * 48).fill(2), [64, 48]);
        const replaced = await session.run({ x, weights }, ["y"]);
        const errors = ["list", "half"].map((name) => session.run({ x }, [name]).catch(String));
        return [filled.y === y, Object.keys(filled), [...y.data], replaced.y.data[0],
                session.inputMetadata, await Promise.all(errors)];"""
    same, names, y, replaced, metadata, errors = with_session(lasting(**flags), site, graph, {}, body)
    assert (same, names, y, replaced) == (True, ["y"], WEIGHTS.sum(axis=0).tolist(), 128)
    assert metadata == [{"name": "x", "isTensor": True, "type": "float32", "shape": ["n", 64]}]
    assert "'list' is a seq(tensor(float))" in errors[0]
    assert "'half' is a tensor(bfloat16)" in errors[1]


@pytest.mark.parametrize("flags", [{}, {"proxy": True}], ids=["page", "proxy"])
def test_release_lets_runs_finish_with_the_inputs_that_they_were_given(lasting, site, flags):
    body = """
        const first = session.run({ x });
        x.data.fill(2);
        const second = session.run({ x });
        await Promise.all([session.release(), session.release()]);
        return [(await first).y.data[0], (await second).y.data[0]];"""
    total = WEIGHTS[:, 0].sum()
    assert with_session(lasting(**flags), site, PRODUCT, {}, body) == [total, 2 * total]


@pytest.mark.parametrize("flags", [{}, {"proxy": True}], ids=["page", "proxy"])
def test_a_profile(lasting, site, flags):
    body = """
        await session.run({ x });
        return [await ort.takeProfile(session), await ort.takeProfile(session).catch(String)];"""
    events, error = with_session(lasting(**flags), site, PRODUCT, {"enableProfiling": True}, body)
    assert [event["cat"] for event in events] == ["Session", "Node", "Session"]
    assert "enableProfiling" in error


@pytest.mark.parametrize("flags", [{}, {"proxy": True}], ids=["page", "proxy"])
def test_a_session_and_its_input_in_reactive_state(lasting, site, flags):
    """Vue wraps whatever is reached from a page's state, if it is an array or a plain, extensible object."""
    body = """
        const reactive = (value) =>
            /Object|\\bArray/.test(Object.prototype.toString.call(value)) && Object.isExtensible(value)
                ? new Proxy(value, { get: (...access) => reactive(Reflect.get(...access)) })
                : value;
        const state = reactive({ session, x });
        const { y } = await state.session.run({ x: state.x });
        await ort.inspect(state.session);
        await state.session.release();
        return [...y.data];"""
    assert with_session(lasting(**flags), site, PRODUCT, {}, body) == WEIGHTS.sum(axis=0).tolist()


def test_options_reach_the_engine(start):
    runtime = start()
    with refused("'x'"):
        runtime.create(PRODUCT, freeDimensionOverrides={"n": 2}).run(x=ROWS)
    with refused("memory_limit_bytes"):
        runtime.create(PRODUCT, extra={"session": {"memory_limit_bytes": 100}})
    assert not runtime.tab.log

    misspelt = {"session": {"skip_pading": True}}
    runtime.create(PRODUCT, extra=misspelt, logSeverityLevel=3)
    runtime.create(PRODUCT, extra=misspelt, logId="naïve")
    (line,) = runtime.tab.log
    assert line.startswith("warning: sardonyx warning [naïve]")
    assert "session.skip_padding" in line


def test_a_trap_ends_its_sessions_and_not_the_page(start, site):
    runtime = start(numThreads=2)
    body = """
        performance.now = () => { throw new Error("no clock"); };
        const error = await session.run({ x }).catch(String);
        delete performance.now;
        const again = await session.run({ x }).catch(String);
        globalThis.stopped = session;
        return [error, again];"""
    errors = with_session(runtime, site, PRODUCT, {"enableProfiling": True}, body)
    assert all("The engine has stopped" in error for error in errors)
    session = runtime.create(PRODUCT)
    assert_multiplies(session)
    session.release()
    runtime.tab.page.evaluate("stopped.release()")
    assert eventually(runtime.tab.page, lambda: not runtime.tab.page.workers)


def test_a_thread_that_fails_is_not_waited_for(start):
    runtime = start(numThreads=2)
    runtime.tab.page.evaluate("""() => {
        const fault = "performance.now = () => { throw new Error('no clock'); };";
        const Plain = Blob;
        globalThis.Blob = function (parts, options) { return new Plain([fault, ...parts], options); };
    }""")
    session = runtime.create(PRODUCT)
    assert eventually(runtime.tab.page, lambda: any("A thread failed" in line for line in runtime.tab.log))
    session.release()
    assert eventually(runtime.tab.page, lambda: not runtime.tab.page.workers)
