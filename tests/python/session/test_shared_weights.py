"""Sessions of one model file share what was compiled from it, and only while that is right."""

import os
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx
from support import PLAIN, assert_same, parse, random

SIZE = 2048
WEIGHT_BYTES = 4 * SIZE * SIZE
X = np.ones((1, SIZE), np.float32)


def let_timestamps_settle():
    time.sleep(0.07)


def write(path, scale=1, *, external=False):
    """A model that multiplies by `scale`."""
    weights = scale * np.eye(SIZE, dtype=np.float32)
    weights[0, 1] = 1e-30  # Without it they would be held in 16 bits.
    model = parse(f"g (float[n, {SIZE}] x) => (y) {{ y = MatMul (x, w) }}", w=weights)
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    let_timestamps_settle()
    return path


def load(path, threads=1, config=None, **attributes):
    options = sardonyx.SessionOptions()
    for name, value in attributes.items():
        setattr(options, name, value)
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    return sardonyx.InferenceSession(path, options, intra_threads=threads)


def scale_of(session):
    return session.run(None, {"x": X})[0][0, 0]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def load_and_weigh(path, **arguments):
    """The session, and the memory that it added in units of the weights."""
    before = resident_bytes()
    session = load(path, **arguments)
    return session, (resident_bytes() - before) / WEIGHT_BYTES


@pytest.mark.uninstrumented
@pytest.mark.parametrize("external", [False, True])
def test_the_weights_are_held_once_until_the_last_session_goes(tmp_path, external):
    path = write(tmp_path / "model.onnx", 2, external=external)
    first, first_cost = load_and_weigh(path)
    second, second_cost = load_and_weigh(path, threads=2)
    assert first_cost > 0.9
    assert second_cost < 0.1
    del first
    assert scale_of(second) == 2
    before = resident_bytes()
    del second
    assert before - resident_bytes() > 0.9 * WEIGHT_BYTES


def test_an_overwritten_model_is_loaded_anew(tmp_path):
    path = write(tmp_path / "model.onnx", 2)
    old, status = load(path), path.stat()
    write(path, 3)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    let_timestamps_settle()
    assert (scale_of(old), scale_of(load(path))) == (2, 3)


@pytest.mark.parametrize("settles", [False, True])
def test_an_overwritten_data_file_is_loaded_anew(tmp_path, settles):
    path = write(tmp_path / "model.onnx", external=True)
    sessions = [load(path)]
    for scale in (2, 3, 4):
        with (tmp_path / "weights.bin").open("r+b") as data:
            data.write(np.float32(scale).tobytes())
        if settles:
            let_timestamps_settle()
        sessions.append(load(path))
    assert [scale_of(session) for session in sessions] == [1, 2, 3, 4]
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(sardonyx.Error, match="does not exist"):
        load(path)


def test_a_link_to_the_model_reads_the_data_beside_it(tmp_path):
    (tmp_path / "other").mkdir()
    path, link = write(tmp_path / "model.onnx", 2, external=True), tmp_path / "other" / "model.onnx"
    write(link, 3, external=True).unlink()
    link.symlink_to(path)
    first = load(path)
    assert (scale_of(first), scale_of(load(link))) == (2, 3)


@pytest.mark.uninstrumented
def test_options_that_change_the_program_are_honoured(tmp_path):
    path = write(tmp_path / "model.onnx")
    first = load(path)
    assert load_and_weigh(path, graph_optimization_level=PLAIN)[1] > 0.9
    disabled = {"optimization.disable_specified_optimizers": "ConstantFolding"}
    assert load_and_weigh(path, config=disabled)[1] > 0.9
    options = sardonyx.SessionOptions()
    options.add_free_dimension_override_by_name("n", 4)
    assert sardonyx.InferenceSession(path, options).get_outputs()[0].shape == [4, SIZE]
    assert first.get_outputs()[0].shape == ["n", SIZE]
    load(path, optimized_model_filepath=str(tmp_path / "saved.onnx"))
    assert (tmp_path / "saved.onnx").exists()


def test_each_session_logs_its_own_warnings(tmp_path, capfd):
    path = write(tmp_path / "model.onnx")
    config = {
        "session.intra_op_num_thread": "1",
        "optimization.disable_specified_optimizers": "NoSuchRewrite",
        "session.grow_caches_in_place": "1",
    }
    first = load(path, config=config)
    warnings = capfd.readouterr().err
    assert len(warnings.splitlines()) == 3
    second, cost = load_and_weigh(path, config=config)
    assert capfd.readouterr().err == warnings
    assert cost < 0.1
    assert scale_of(first) == scale_of(second)


def test_each_session_starts_from_the_seed(tmp_path):
    path, feed = tmp_path / "model.onnx", {"x": random(8)}
    onnx.save(parse("g (float[8] x) => (y) { y = RandomUniformLike <seed = 1.0> (x) }"), path)
    let_timestamps_settle()
    first, second = load(path), load(path)
    assert_same(first.run(None, feed), second.run(None, feed), 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_shares_its_parents_weights(tmp_path):
    path = write(tmp_path / "model.onnx", 2)
    first = load(path)
    if (child := os.fork()) == 0:
        works = False
        try:
            second, cost = load_and_weigh(path)
            works = cost < 0.5 and scale_of(second) == 2
        finally:
            os._exit(0 if works else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert scale_of(first) == 2
