"""How a saved model gets to the disk."""

import fcntl
import os
import pickle
import resource
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager

import numpy as np
import onnx
import pytest

import sardonyx
from session.saving import DATA_FILE, FEED, LEAST_BYTES, affine, files, run, save
from support import assert_same, parse

FORMAT = "session.save_model_format"
ALONE_OR_PAIR = pytest.mark.parametrize("config", [{}, {DATA_FILE: "weights"}], ids=["alone", "pair"])


@pytest.mark.parametrize(("least", "external"), [("0", 2), ("1024", 1), ("1000000", 0)])
def test_external_data(path, least, external):
    expected = save(affine(), path, {DATA_FILE: "weights", LEAST_BYTES: least}).run(None, FEED)
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    assert sum(len(tensor.external_data) > 0 for tensor in tensors) == external
    assert ("weights" in files(path)) == bool(external)
    assert_same(run(path, FEED), expected, 0)


def test_saving_over_the_source_and_its_data(path):
    onnx.save(affine(), path, save_as_external_data=True, location="weights", size_threshold=0)
    expected = run(path, FEED)
    assert_same(save(path, path, {DATA_FILE: "weights"}).run(None, FEED), expected, 0)
    assert_same(run(path, FEED), expected, 0)
    assert files(path) == [path.name, "weights"]


def test_the_data_of_the_source_is_not_replaced_for_another_model(path):
    onnx.save(affine(), path, save_as_external_data=True, location="weights")
    with pytest.raises(Exception, match="needs that file"):
        save(path, path.with_name("other.onnx"), {DATA_FILE: "weights"})


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("room", [1000, 50_000], ids=["data fails", "model fails"])
def test_a_failure_leaves_the_earlier_pair(path, room):
    expected = save(affine(), path, {DATA_FILE: "weights"}).run(None, FEED)
    other = affine(seed=1)
    other.doc_string = "x" * 100_000
    with pytest.raises(Exception, match="Cannot write"), files_limited_to(room):
        save(other, path, {DATA_FILE: "weights"})
    assert files(path) == [path.name, "weights"]
    assert_same(run(path, FEED), expected, 0)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({DATA_FILE: "../weights"}, "another file in the saved model's folder"),
        ({DATA_FILE: "./saved.onnx"}, "another file"),
        ({DATA_FILE: "missing/weights"}, "Cannot write"),
        ({LEAST_BYTES: "1k"}, "number of bytes"),
        ({FORMAT: "ORT"}, "saves only 'ONNX'"),
    ],
)
def test_bad_settings(tmp_path, config, message):
    (tmp_path / "folder").mkdir()
    with pytest.raises(Exception, match=message):
        save(affine(), tmp_path / "folder/saved.onnx", config)
    assert list(tmp_path.rglob("*")) == [tmp_path / "folder"]


@pytest.mark.heavy
def test_a_model_over_two_gigabytes_gets_a_data_file(path):
    count = 2**29 + 8
    model = parse("g (int64[1] i) => (y) { y = Gather(table, i) }")
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[count])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    with path.with_name("table").open("wb") as file:
        file.seek(4 * (count - 1))
        file.write(np.float32(5).tobytes())
    onnx.save(model, path)
    try:
        save(path, path)
        path.with_name("table").unlink()
        assert files(path) == [path.name, f"{path.name}.data"]
        assert run(path, {"i": np.array([-1])})[0].tolist() == [5]
    finally:
        path.with_name(f"{path.name}.data").unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["saved.ort", "saved.ORT"])
def test_the_ort_format_is_refused(tmp_path, name):
    with pytest.raises(sardonyx.InvalidArgument, match=r"does not write .* \.ort format"):
        save(affine(), tmp_path / name)
    assert not list(tmp_path.iterdir())
    save(affine(), tmp_path / name, {FORMAT: "ONNX"})
    assert onnx.load(tmp_path / name, format="protobuf").graph.node


@ALONE_OR_PAIR
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_permissions_are_kept(path, config, mode):
    path.touch()
    path.chmod(mode)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), path.stat().st_gid)
    os.chown(path, *owner)
    for _ in range(2):
        save(affine(), path, config)
        for status in map(os.stat, path.parent.iterdir()):
            assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (mode, *owner)


@ALONE_OR_PAIR
def test_links_are_written_through(path, config):
    """Two deep, and at first to no file."""
    store = path.with_name("store")
    store.mkdir()
    path.symlink_to("store/latest")
    (store / "latest").symlink_to("blob")
    path.with_name("weights").symlink_to("store/data")
    for seed in range(2):
        expected = save(affine(seed), path, config).run(None, FEED)
        assert_same(run(path, FEED), expected, 0)
        assert all(file.is_symlink() for file in (path, store / "latest", path.with_name("weights")))
        assert files(store / "blob") == ["blob", *["data"] * bool(config), "latest"]


def test_a_linked_model_is_not_left_beside_old_data(path):
    real = path.parent / "store/model.onnx"
    real.parent.mkdir()
    expected = save(affine(), real, {DATA_FILE: "weights"}).run(None, FEED)
    path.symlink_to(real)
    with pytest.raises(sardonyx.Error, match="read with the old"):
        save(affine(1), path, {DATA_FILE: "weights"})
    assert_same(run(real, FEED), expected, 0)


def test_a_cycle_of_links_is_an_error(path):
    path.symlink_to(path.name)
    with pytest.raises(sardonyx.Error, match="Cannot write"):
        save(affine(), path)


def test_a_pipe_is_written_to_and_not_replaced(path):
    os.mkfifo(path)
    received = []
    reader = threading.Thread(target=lambda: received.append(path.read_bytes()), daemon=True)
    reader.start()
    expected = save(affine(), path).run(None, FEED)
    reader.join(10)
    assert path.is_fifo()
    assert_same(run(received[0], FEED), expected, 0)


def test_a_file_without_a_name_is_written_to(tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path, buffering=0) as file:
        file.write(b"longer than the model" * 10_000)
        expected = save(affine(), f"/dev/fd/{file.fileno()}").run(None, FEED)
        file.seek(0)
        assert_same(run(file.read(), FEED), expected, 0)
    assert not list(tmp_path.iterdir())


def test_the_longest_name(tmp_path):
    path = tmp_path / ("é" * 125 + ".onnx")
    save(affine(), path)
    assert files(path) == [path.name]


@pytest.mark.parametrize("room", [1000, 50_000], ids=["in the data", "in the model"])
@pytest.mark.parametrize("has_earlier", [False, True])
def test_what_a_killed_save_leaves_is_cleared_away(tmp_path, room, has_earlier):
    source, path = tmp_path / "source.onnx", tmp_path / "out/saved.onnx"
    path.parent.mkdir()
    model = affine(1)
    model.doc_string = "x" * 100_000
    onnx.save(model, source)
    earlier = save(affine(), path, {DATA_FILE: "weights"}).run(None, FEED) if has_earlier else None
    program = f"""
import resource, signal, sardonyx
options = sardonyx.SessionOptions()
options.optimized_model_filepath = {str(path)!r}
options.add_session_config_entry({DATA_FILE!r}, "weights")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
sardonyx.InferenceSession({str(source)!r}, options)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGXFSZ
    assert any(name.endswith((".partial", ".interim")) for name in files(path))
    if has_earlier:
        assert_same(run(path, FEED), earlier, 0)
    save(source, path, {DATA_FILE: "weights"})
    assert files(path) == [path.name, "weights"]


def test_the_drafts_of_living_saves_and_other_files_stay(path):
    no_process = 2**22 + 1
    names = [
        f"{path.name}.{no_process}-0.partial",  # Locked, as from another container.
        f"{path.name}.{os.getppid()}-0.partial",  # Not locked yet.
        f"{path.name}.notes.partial",
        f"other.onnx.{no_process}-0.partial",
    ]
    for name in names:
        path.with_name(name).touch()
    with path.with_name(names[0]).open("w") as locked:
        fcntl.flock(locked, fcntl.LOCK_EX)
        save(affine(), path)
        assert files(path) == sorted([path.name, *names])
    os.utime(path.with_name(names[1]), (0, 0))
    save(affine(), path)
    assert files(path) == sorted([path.name, *names[2:]])


@ALONE_OR_PAIR
def test_saves_at_the_same_time(path, config):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as pool:
        sessions = list(pool.map(lambda _: save(affine(), path, config), range(40)))
    assert_same(run(path, FEED), sessions[0].run(None, FEED), 0)
    assert files(path) == [path.name, *config.values()]


@ALONE_OR_PAIR
def test_a_session_saved_over_its_source_loads_again(path, config):
    onnx.save(affine(), path, save_as_external_data=True, location="weights")
    session = save(path, path, config)
    expected = session.run(None, FEED)
    twin = pickle.loads(pickle.dumps(session))
    for each in (session, twin):
        each.set_providers(["CPUExecutionProvider"])
        assert_same(each.run(None, FEED), expected, 0)
