"""The package in users' projects: under Vite, in Node, from a script tag, and before TypeScript."""

import json

import pytest

from web_support import PRODUCT, TOOLS, WEIGHTS, copy_project, output_of, serving

SUMS = WEIGHTS.sum(axis=0).tolist()


@pytest.fixture(scope="module")
def vite_project(project):
    (project / "public").mkdir()
    (project / "public/product.onnx").write_bytes(PRODUCT)
    return copy_project("vite", project)


@pytest.mark.parametrize("command", ["dev", "preview"])
def test_vite_runs_it_in_a_page_and_in_a_worker(vite_project, open_page, command):
    if command == "preview":
        output_of(TOOLS / "vite", "build", vite_project)
    with serving(TOOLS / "vite", command, vite_project) as url:
        tab = open_page(url)
        for place in ("page", "worker"):
            text = tab.page.locator(f"#{place}:not(:empty)").text_content()
            assert json.loads(text) == {"y": SUMS, "threads": 2}
        assert not [line for line in tab.log if line.startswith(("warning", "error"))]


def test_its_declarations_pass_a_strict_compiler(vite_project):
    options = ["--strict", "--noEmit", "--target", "es2022", "--module", "preserve"]
    output_of(TOOLS / "tsc", *options, "multiply.ts", cwd=vite_project)


@pytest.mark.parametrize(("way", "threads"), [("import", 1), ("import", 2), ("require", 2)])
def test_node_runs_it_and_ends(project, tmp_path, way, threads):
    path = tmp_path / "ünï code #1.onnx"
    path.write_bytes(PRODUCT)
    output = output_of("node", copy_project("node", project) / "multiply.js", way, str(threads), path)
    assert json.loads(output) == {"y": SUMS, "threads": threads}


@pytest.mark.parametrize("origin", ["isolated", "plain"], ids=["own origin", "another origin"])
def test_a_script_tag_gives_the_global_ort(site, open_page, origin):
    page = open_page(site.isolated).page
    page.add_script_tag(url=f"{getattr(site, origin)}/package/dist/ort.min.js")
    program = """async (model) => {
        const session = await ort.InferenceSession.create(model, { intraOpNumThreads: 2 });
        const { y } = await session.run({ x: new ort.Tensor(new Float32Array(64).fill(1), [1, 64]) });
        return { y: [...y.data], threads: (await ort.inspect(session)).threads };
    }"""
    assert page.evaluate(program, site.publish("product.onnx", PRODUCT)) == {"y": SUMS, "threads": 2}


@pytest.mark.parametrize("conditions", [[], ["--conditions="]], ids=["as a module", "as a script"])
def test_a_bundle_that_requires_it_and_has_no_url(project, package, site, open_page, conditions):
    """@ricky0123/vad-web is CommonJS, and by default esbuild drops `import.meta`."""
    (project / "requires.cjs").write_text('globalThis.required = require("onnxruntime-web/wasm");')
    page = open_page(site.isolated).page
    page.add_script_tag(
        content=output_of(TOOLS / "esbuild", "--bundle", *conditions, project / "requires.cjs")
    )
    program = """async ([model, folder]) => {
        const { env, InferenceSession, inspect } = required;
        const error = await InferenceSession.create(model).catch(String);
        Object.assign(env.wasm, { wasmPaths: folder, numThreads: 2 });
        return [error, (await inspect(await InferenceSession.create(model))).threads];
    }"""
    urls = [site.publish("product.onnx", PRODUCT), site.publish("own", package / "dist")]
    error, threads = page.evaluate(program, urls)
    assert "set env.wasm.wasmPaths" in error
    assert threads == 2


def test_it_says_that_it_is_not_microsofts(package):
    assert "not Microsoft's" in json.loads((package / "package.json").read_text())["description"]
    assert "not Microsoft's" in (package / "README.md").read_text()


def test_each_module_is_at_most_5_mb(package):
    assert max(path.stat().st_size for path in package.glob("dist/*.wasm")) <= 5_000_000
