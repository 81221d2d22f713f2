"""The bindings for Node, Rust and Go, and transformers.js, each embed text with MiniLM."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sardonyx
from zoo.catalog.language import MINILM
from zoo.hub import HubFile
from zoo.inputs import text

pytestmark = pytest.mark.heavy

CALLS = 40
GO_PACKAGE = "github.com/yalue/onnxruntime_go"
# There is no arena to report on.
GO_TESTS_OF_WHAT_WE_LACK = {"TestAllocatorGetStats"}


@pytest.fixture(scope="module")
def arguments():
    return [MINILM.path(), str(CALLS), *map(str, text.passage_tokens(text.MINILM, 128)[0])]


def test_node(compare, built, arguments):
    # Its install script only adds CUDA's libraries.
    folder = built("onnxruntime-node", "node", ["npm", "install", "--ignore-scripts"])
    version = json.loads((folder / "package.json").read_text())["dependencies"]["onnxruntime-node"]
    compare("onnxruntime-node", version, ["node", folder / "embed.js", *arguments])


def test_transformers_js(compare, built):
    folder = built("transformers.js", "transformers_js", ["npm", "install", "--ignore-scripts"])
    version = json.loads((folder / "package.json").read_text())["dependencies"]["@huggingface/transformers"]
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        HubFile(text.MINILM, name).path()
    sentences = ["A cat sleeps on the sofa.", "Interest rates rose again.", "The kitten naps on the couch."]
    command = ["node", folder / "embed.js", MINILM.path().parents[1], *sentences]
    first, *others = np.array(compare("transformers.js", version, command)["embeddings"])
    assert np.argmax(others @ first) == 1


CRATES = pytest.mark.parametrize(("crate", "version"), [("newest", "2.0.0-rc.15"), ("ortex", "2.0.0-rc.8")])


def cargo_build(crate):
    return ["cargo", "build", f"--manifest-path={crate}/Cargo.toml", "--target-dir=."]


@CRATES
def test_rust(compare, built, arguments, onnxruntime_library, crate, version):
    folder = built(f"ort-{crate}", "rust", [*cargo_build(crate), "--features=ort/load-dynamic"])
    assert f'name = "ort"\nversion = "{version}"' in (folder / crate / "Cargo.lock").read_text()
    compare(
        "ort (Rust)",
        version,
        [folder / "debug/embed", *arguments],
        env={"ORT_DYLIB_PATH": onnxruntime_library},
    )


@CRATES
def test_rust_linked_with_the_packages_folder(
    compare, built, arguments, onnxruntime_library, tmp_path, crate, version
):
    ours = Path(sardonyx.get_library_path()).parent
    variables = [f"ORT_LIB_LOCATION={ours}", "ORT_PREFER_DYNAMIC_LINK=1"]
    command = [
        built(f"ort-{crate}-linked", "rust", [*variables, *cargo_build(crate)]) / "debug/embed",
        *arguments,
    ]
    (tmp_path / "libonnxruntime.so").symlink_to(onnxruntime_library)
    results = compare("ort (Rust), linked", version, command, env={"LD_LIBRARY_PATH": tmp_path})
    without_exec = subprocess.check_output(command, env={**os.environ, "LD_LIBRARY_PATH": str(ours)})
    assert json.loads(without_exec)["results"] == results


@pytest.fixture(scope="module")
def go_folder(built):
    build = f"go mod tidy && go build -o embed . && go test -c -o own_tests {GO_PACKAGE}"
    return built("onnxruntime_go", "go", ["sh", "-c", build])


def go_package(folder, field):
    return subprocess.check_output(
        ["go", "list", "-m", "-f", field, GO_PACKAGE], cwd=folder, text=True
    ).strip()


def test_go(compare, go_folder, arguments, onnxruntime_library):
    variables = {"ONNXRUNTIME_SHARED_LIBRARY_PATH": onnxruntime_library}
    version = go_package(go_folder, "{{.Version}}")
    compare("yalue/onnxruntime_go", version, [go_folder / "embed", *arguments], env=variables)


def test_go_passes_its_own_tests(go_folder, onnxruntime_library, tmp_path):
    shutil.copytree(Path(go_package(go_folder, "{{.Dir}}"), "test_data"), tmp_path / "test_data")
    (tmp_path / "test_data").chmod(0o755)

    def passed_on(library):
        variables = {
            **os.environ,
            "ONNXRUNTIME_SHARED_LIBRARY_PATH": str(library),
            "ORT_DISABLE_TELEMETRY": "1",
        }
        done = subprocess.run(
            [go_folder / "own_tests", "-test.v"],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.stdout.splitlines()[-1] in ("PASS", "FAIL"), done.stdout[-2000:] + done.stderr[-4000:]
        return {line.split()[2] for line in done.stdout.splitlines() if line.startswith("--- PASS")}

    theirs = passed_on(onnxruntime_library)
    assert len(theirs) > 30
    assert theirs - passed_on(sardonyx.get_library_path()) == GO_TESTS_OF_WHAT_WE_LACK
