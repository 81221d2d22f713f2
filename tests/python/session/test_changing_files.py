"""A model whose files change gives an error or one whole version, never a crash or a mix."""

import os
import pickle
import random
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx
from support import parse

SIZE, LAYERS = 256, 24


def write(folder, value, external):
    """Each output is `value` if all its weights are of this version."""
    outputs = ", ".join(f"y{i}" for i in range(LAYERS))
    nodes = " ".join(f"y{i} = MatMul(x, w{i})" for i in range(LAYERS))
    weights = {f"w{i}": np.full((SIZE, SIZE), value / SIZE, np.float32) for i in range(LAYERS)}
    model = parse(f"g (float[1, {SIZE}] x) => ({outputs}) {{ {nodes} }}", **weights)
    folder.mkdir(exist_ok=True)
    (folder / "weights").unlink(missing_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="weights")
    return folder / ("weights" if external else "model.onnx")


def versions_in(session):
    return set(np.unique(session.run(None, {"x": np.ones((1, SIZE), np.float32)})).tolist())


def truncate(path, _):
    os.truncate(path, path.stat().st_size // 3)


def rewrite(path, content):
    path.write_bytes(content)


def overwrite_in_place(path, content):
    before = path.stat()
    with path.open("r+b", buffering=0) as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def scramble(path, content):
    with path.open("r+b", buffering=0) as file:
        file.write(b"\xff" * len(content))


def replace(path, content):
    path.with_name("next").write_bytes(content)
    path.with_name("next").replace(path)


def load_under_fire(folder, change, external, saves):
    """Loads until the change has come in the middle of several loads."""
    new = write(folder / "new", 2, external).read_bytes()
    path, model = write(folder, 1, external), folder / "model.onnx"
    old = path.read_bytes()
    options = sardonyx.SessionOptions()
    options.optimized_model_filepath = str(folder / "saved.onnx") if saves else ""
    sardonyx.InferenceSession(model, options)
    delays, duration, overlaps, began = random.Random(0), 0.01, 0, []

    def make_change():
        began.append(time.perf_counter())
        change(path, new)

    while overlaps < 8:
        replace(path, old)
        time.sleep(0.01)  # Or the load would spend its time waiting for the timestamps to settle.
        writer = threading.Timer(delays.uniform(0, duration), make_change)
        writer.start()
        start = time.perf_counter()
        try:
            session = sardonyx.InferenceSession(model, options)
        except sardonyx.Error as error:
            if change is replace and not external:
                raise
            overlaps += "changed while it was being loaded" in str(error)
        else:
            duration = time.perf_counter() - start
            assert len(versions_in(session)) == 1
            writer.join()
            overlaps += change is replace and start < began[-1] < start + duration
        writer.join()
        if saves:
            assert len(versions_in(sardonyx.InferenceSession(folder / "saved.onnx"))) == 1


@pytest.mark.parametrize("external", [False, True], ids=["model", "data"])
@pytest.mark.parametrize(
    ("change", "saves"),
    [
        (truncate, False),
        (rewrite, False),
        (overwrite_in_place, False),
        (scramble, False),
        (replace, False),
        (rewrite, True),
    ],
)
def test_a_change_while_loading(tmp_path, change, external, saves):
    command = [
        sys.executable,
        "-X",
        "faulthandler",
        __file__,
        tmp_path,
        change.__name__,
        f"{external:d}{saves:d}",
    ]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, timeout=300)
    assert (child.returncode, child.stderr) == (0, "")


def set_providers(session):
    return lambda: session.set_providers(["CPUExecutionProvider"])


def pickle_now(session):
    pickled = pickle.dumps(session)
    return lambda: pickle.loads(pickled)


def pickle_later(session):
    return lambda: pickle.loads(pickle.dumps(session))


@pytest.mark.parametrize("external", [False, True], ids=["model", "data"])
@pytest.mark.parametrize("change", [overwrite_in_place, replace])
@pytest.mark.parametrize("prepare", [set_providers, pickle_now, pickle_later])
def test_a_change_before_loading_again(tmp_path, prepare, change, external):
    new = write(tmp_path / "new", 2, external).read_bytes()
    path = write(tmp_path, 1, external)
    session = sardonyx.InferenceSession(tmp_path / "model.onnx")
    load_again = prepare(session)
    load_again()
    change(path, new)
    with pytest.raises(sardonyx.Fail, match=f"{path.name}' has changed since it was loaded"):
        load_again()
    assert versions_in(session) == {1}


def test_a_pickle_opens_on_a_copy_of_its_files(tmp_path):
    folder = write(tmp_path / "here", 1, external=True).parent
    pickled = pickle.dumps(sardonyx.InferenceSession(folder / "model.onnx"))
    shutil.copytree(folder.rename(tmp_path / "away"), folder)
    session = pickle.loads(pickled)
    session.set_providers(["CPUExecutionProvider"])
    assert versions_in(session) == {1}


def test_more_data_files_than_descriptors(tmp_path):
    import resource

    weights = {f"w{i}": np.full(20_000, i, np.float32) for i in range(300)}
    model = parse(f"g (float[1] x) => (y) {{ y = Sum(x, {', '.join(weights)}) }}", **weights)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        session = sardonyx.InferenceSession(tmp_path / "model.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert session.run(None, {"x": np.float32([0])})[0][-1] == sum(range(300))


if __name__ == "__main__":
    load_under_fire(Path(sys.argv[1]), globals()[sys.argv[2]], *(flag == "1" for flag in sys.argv[3]))
