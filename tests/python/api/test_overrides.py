"""What a caller gives in place of the model's own: weights, sizes and a seed."""

import pickle
import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import sardonyx
from api.models import passing
from support import parse

# Large enough to be read in place, and not copied at once.
SIZE = 2048
STORED, GIVEN = np.ones(SIZE, "f"), np.arange(SIZE, dtype="f")
ZERO = {"x": np.zeros(SIZE, "f")}
SETTLING_SECONDS = 0.07


def adding(offset=None):
    """Gives x + w. With an offset, w lies there in the file weights.bin."""
    model = parse(f"g (float[{SIZE}] x) => (float[{SIZE}] y) {{ y = Add(x, w) }}", w=STORED)
    if offset is not None:
        onnx.external_data_helper.set_external_data(
            model.graph.initializer[0], "./weights.bin", offset, 4 * SIZE
        )
        model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def with_initializer(ort, array, name="w"):
    options = ort.SessionOptions()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    options.add_initializer(name, value)
    return options, value


def weights_of(session):
    return session.run(None, ZERO)[0].tolist()


@pytest.fixture
def settled(tmp_path):
    """Writes a model's file, old enough for sessions to share what is compiled from it."""

    def write(content):
        path = tmp_path / "model.onnx"
        path.write_bytes(content)
        time.sleep(SETTLING_SECONDS)
        return path

    return write


def test_an_initializer_is_replaced(ort):
    options, _value = with_initializer(ort, GIVEN)
    assert weights_of(ort.InferenceSession(adding(), options)) == GIVEN.tolist()


def test_external_initializers_need_no_file(ort):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(GIVEN)
    options.add_external_initializers(["w"], [value])
    assert weights_of(ort.InferenceSession(adding(0), options)) == GIVEN.tolist()
    with pytest.raises(RuntimeError, match="already been added"):
        options.add_external_initializers(["w"], [value])


@pytest.mark.parametrize("offset", [0, 3])
def test_a_data_file_comes_from_memory(ort, offset):
    options, content = ort.SessionOptions(), bytearray(bytes(offset) + GIVEN.tobytes())
    options.add_external_initializers_from_files_in_memory(["weights.bin"], [content], [len(content)])
    session = ort.InferenceSession(adding(offset), options)
    content[:] = bytes(len(content))
    assert weights_of(session) == GIVEN.tolist()


def test_views_of_one_buffer_are_all_copied():
    options, content = sardonyx.SessionOptions(), np.concatenate([STORED, GIVEN])
    options.add_external_initializers_from_files_in_memory(
        ["weights.bin", "z"], [content, content[1:]], [8 * SIZE, 4]
    )
    session = sardonyx.InferenceSession(adding(4 * SIZE), options)
    content[:] = 0
    assert weights_of(session) == GIVEN.tolist()


def test_a_session_keeps_the_weights_that_it_was_created_with():
    given = GIVEN.copy()
    session = sardonyx.InferenceSession(adding(), with_initializer(sardonyx, given)[0])
    restored = pickle.loads(pickle.dumps(session))
    given[:] = 0
    assert weights_of(session) == weights_of(restored) == GIVEN.tolist()


@pytest.mark.parametrize("array", [GIVEN[1:], GIVEN.astype("d")])
def test_an_initializer_must_fit(array):
    with pytest.raises(sardonyx.InvalidGraph, match=r"'w' is float\[2048\], but the one given"):
        sardonyx.InferenceSession(adding(), with_initializer(sardonyx, array)[0])


def test_an_unknown_initializer_is_reported(capfd):
    sardonyx.InferenceSession(adding(), with_initializer(sardonyx, GIVEN, "v")[0])
    assert "no initializer named 'v'" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "length", "message"),
    [("other.bin", 8, "not among those given"), ("weights.bin", 8, "has only 8"), ("a", 9, "length 9")],
)
def test_a_missing_or_short_file_in_memory_is_named(name, length, message):
    options = sardonyx.SessionOptions()
    with pytest.raises((sardonyx.InvalidGraph, RuntimeError), match=message):  # noqa: PT012
        options.add_external_initializers_from_files_in_memory([name], [bytes(8)], [length])
        sardonyx.InferenceSession(adding(0), options)


def test_sessions_of_one_file_keep_their_own_weights(settled, tmp_path):
    (tmp_path / "weights.bin").write_bytes(STORED.tobytes())
    path, from_file = settled(adding(0)), sardonyx.SessionOptions()
    from_file.add_external_initializers_from_files_in_memory(["weights.bin"], [-GIVEN], [4 * SIZE])
    given = with_initializer(sardonyx, GIVEN)[0]
    sessions = [sardonyx.InferenceSession(path, options) for options in (given, None, given, from_file, None)]
    assert [weights_of(session)[2] for session in sessions] == [2, 1, 2, -2, 1]


DENOTED = passing(
    helper.make_tensor_type_proto(TensorProto.FLOAT, ["n", 3, "m"], ["DATA_BATCH", "DATA_CHANNEL", ""])
)


def denoting(ort, denotation, size):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_denotation(denotation, size)
    return options


def test_a_dimension_is_fixed_by_its_denotation(ort, settled):
    path = settled(DENOTED)
    sessions = [ort.InferenceSession(path, denoting(ort, "data_batch", size)) for size in (2, 5)]
    assert [session.get_inputs()[0].shape for session in sessions] == [[2, 3, "m"], [5, 3, "m"]]


def test_overrides_that_conflict_are_refused(ort):
    both, errors = denoting(ort, "DATA_BATCH", 2), ort.capi.onnxruntime_pybind11_state
    both.add_free_dimension_override_by_name("n", 4)
    for options in (both, denoting(ort, "DATA_CHANNEL", 4)):
        with pytest.raises((errors.InvalidArgument, errors.InvalidGraph), match="verride"):
            ort.InferenceSession(DENOTED, options)


NOISE = parse(
    """g () => (float[64] a, float[64] b, float[64] c) {
        a = RandomUniform<shape = [64]>()
        b = RandomUniform<shape = [64]>()
        c = If(yes) <then_branch = t () => (float[64] x) { x = Dropout(ones, half, yes) },
                     else_branch = e () => (float[64] y) { y = Identity(ones) }>
    }""",
    yes=True,
    half=np.float32(0.5),
    ones=np.ones(64, "f"),
).SerializeToString()


def test_a_seed_repeats_the_series_of_later_sessions(settled):
    path = settled(NOISE)
    unseeded = sardonyx.InferenceSession(path)
    sessions = []
    for seed in (7, 7, 8, None):
        sardonyx.set_seed(seed)
        sessions.append(sardonyx.InferenceSession(path))
    first, again, *others = (np.vstack([*s.run(None, {}), *s.run(None, {})]) for s in (*sessions, unseeded))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(np.vstack([first, *others]), axis=0)) == 4 * 6
