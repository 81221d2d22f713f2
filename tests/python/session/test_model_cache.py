"""What the cache of compiled models serves, and what its key covers."""

import json
import os
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import sardonyx
from formats.test_layouts import one_convolution
from model_cache import (
    answer,
    embedder,
    entries,
    expecting,
    flip,
    load,
    mapped_kilobytes,
    options_for,
    save,
    start,
    uncached,
)
from sardonyx import _native
from support import PLAIN, assert_same_bits, node_model, parse, random

LIMIT = "session.cache_limit_bytes"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    return save(embedder(), tmp_path / "model.onnx")


def test_a_model_is_written_once_and_mapped_from_then_on(path, cache):
    expected = uncached(path)
    for event in ("written", "read"):
        session = load(path, cache, event)
        assert mapped_kilobytes(*entries(cache))
        assert answer(session) == expected
        del session
        assert mapped_kilobytes(*entries(cache)) is None


def test_the_entry_goes_before_the_environment(path, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("SARDONYX_CACHE_DIR", str(cache))
    without = load(path, "")
    load(path, tmp_path / "other", "written")
    assert not cache.exists()
    with expecting("written"):
        assert answer(sardonyx.InferenceSession(path)) == answer(without)
    assert len(entries(cache)) == 1


def test_a_session_from_the_cache_describes_itself_alike(tmp_path, cache):
    model = parse(
        """g (float[batch, 4] x, float[4] bias) => (y, string[2] words) {
            [sum] s = Add(x, bias)
            y = Concat<axis = 0>(s, x)
            words = Identity(texts)
        }""",
        bias=random(4),
        texts=np.array(["a", "bc"], object),
    )
    helper.set_model_props(model, {"key": "value"})
    path = save(model, tmp_path / "model.onnx")

    def description(session):
        values = session.get_inputs() + session.get_overridable_initializers() + session.get_outputs()
        y, words = session.run(None, {"x": random(3, 4)})
        facts = [(each.name, each.type, each.shape) for each in values]
        return facts, session.get_modelmeta().custom_metadata_map, session.placement(), y.tobytes(), [*words]

    load(path, cache, "written")
    assert description(load(path, cache, "read")) == description(load(path, ""))


def test_warnings_are_given_again(cache):
    weights = np.repeat(random(32, 64, 3, 3), 4, axis=0)
    model, _, _ = one_convolution(weights, 8)
    for event in ("written", "read"):
        with expecting(event) as messages:
            sardonyx.InferenceSession(model.SerializeToString(), options_for(cache))
        assert sum("nothing in it tells which" in text for text in messages) == 1


@pytest.mark.parametrize("external", [False, True])
def test_the_key_is_the_content_and_not_the_place(tmp_path, cache, external):
    path = save(embedder(), tmp_path / "a/model.onnx", external)
    load(path, cache, "written")
    shutil.copytree(path.parent, tmp_path / "b")
    load(tmp_path / "b/model.onnx", cache, "read")
    folder = {"session.model_external_initializers_file_folder_path": path.parent} if external else {}
    session = load(path.read_bytes(), cache, "written" if external else "read", **folder)
    assert answer(session) == uncached(path)


@pytest.mark.parametrize("external", [False, True])
def test_a_file_rewritten_with_the_same_size_and_time_is_another_model(tmp_path, cache, external):
    path = save(embedder(), tmp_path / "model.onnx", external)
    changed = tmp_path / "weights" if external else path
    answers = [answer(load(path, cache, "written"))]
    for event in ("written", "read"):  # The second change undoes the first.
        before = changed.stat()
        flip(changed, before.st_size // 2)
        os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
        answers.append(answer(load(path, cache, event)))
        assert answers[-1] == uncached(path)
    assert answers[0] == answers[2] != answers[1]


def test_so_is_one_rewritten_through_a_mapping_that_stays_open(tmp_path, cache):
    path = save(embedder(), tmp_path / "model.onnx", external=True)
    weights = np.memmap(tmp_path / "weights", np.float32, "r+")
    for value in (1, 2, 3):
        weights[0] = value
        assert answer(load(path, cache, "written"), [0]) == uncached(path, [0])


def test_data_files_in_memory_are_in_the_key(tmp_path, cache):
    for seed, event in ((0, "written"), (1, "written"), (0, "read")):
        path = save(embedder(seed), tmp_path / "model.onnx", external=True)
        options, data = options_for(cache), (tmp_path / "weights").read_bytes()
        options.add_external_initializers_from_files_in_memory(["weights"], [data], [len(data)])
        with expecting(event):
            session = sardonyx.InferenceSession(path.read_bytes(), options)
        assert answer(session) == uncached(path)


def test_missing_data_is_the_error_that_it_is_without_the_cache(tmp_path, cache):
    path = save(embedder(), tmp_path / "model.onnx", external=True)
    load(path, cache, "written")
    (tmp_path / "weights").unlink()
    with pytest.raises(Exception, match="does not exist"):
        load(path, cache)


@pytest.mark.parametrize(
    ("change", "event"),
    [
        (lambda options: setattr(options, "graph_optimization_level", PLAIN), "written"),
        (lambda options: options.add_free_dimension_override_by_name("n", 3), "written"),
        (lambda options: options.add_session_config_entry("session.allow_unknown_opsets", "1"), "written"),
        (lambda options: options.add_session_config_entry(LIMIT, "100000000"), "read"),
        (lambda options: setattr(options, "intra_op_num_threads", 2), "read"),
    ],
)
def test_the_key_covers_the_options_that_shape_the_program(path, cache, change, event):
    load(path, cache, "written")
    change(options := options_for(cache))
    with expecting(event):
        sardonyx.InferenceSession(path, options)


@pytest.mark.skipif(len(_native.supported_instruction_sets()) < 2, reason="there is one instruction set")
def test_the_key_covers_the_instruction_set(path, cache, monkeypatch):
    load(path, cache, "written")
    others = set(_native.supported_instruction_sets()) - {_native.active_instruction_set()}
    script = "path, cache = sys.argv[1:]; assert answer(load(path, cache, 'written')) == uncached(path)"
    for name in sorted(others):
        monkeypatch.setenv("SARDONYX_ISA", name)
        with start(script, path, cache) as process:
            assert process.wait() == 0


def test_the_key_covers_the_build(path, cache, tmp_path):
    load(path, cache, "written")
    package = shutil.copytree(Path(sardonyx.__file__).parent, tmp_path / "other/sardonyx")
    script = """
        assert sardonyx.__file__.startswith(sys.argv[1])
        load(*sys.argv[2:])
    """

    def load_with_copy(event):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(package.parent)
            with start(script, package, path, cache, event) as process:
                assert process.wait() == 0

    load_with_copy("read")
    library = package / "lib/libsardonyx.so"
    build_id_note = b"\x14\0\0\0\x03\0\0\0GNU\0"
    flip(library, library.read_bytes().index(build_id_note) + len(build_id_note))
    load_with_copy("written")


def test_given_initializers_go_past_the_cache(path, cache, tmp_path):
    load(path, cache, "written")
    other = embedder(seed=1)
    options = options_for(cache)
    for tensor in other.graph.initializer:
        value = sardonyx.OrtValue.ortvalue_from_numpy(onnx.numpy_helper.to_array(tensor).copy())
        options.add_initializer(tensor.name, value)
    with expecting("not cached"):
        session = sardonyx.InferenceSession(path, options)
    assert answer(session) == uncached(save(other, tmp_path / "other.onnx"))


def test_a_session_from_the_cache_saves_and_profiles(path, cache, tmp_path):
    load(path, cache, "written")
    options = options_for(cache)
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "profile")
    with expecting("read"):
        session = sardonyx.InferenceSession(path, options)
    assert answer(session) == uncached(tmp_path / "saved.onnx")
    events = json.loads(Path(session.end_profiling()).read_text(encoding="utf-8"))
    assert "Gather" in {event["args"].get("op_name") for event in events}


def test_each_session_draws_from_its_own_seed(cache):
    def draws(model, folder, *events):
        session = load(model.SerializeToString(), folder, *events)
        return [session.run(None, {})[0].tobytes() for _ in range(2)]

    seeded = parse("g () => (y) { y = RandomNormal<shape = [4], seed = 3.0>() }")
    assert draws(seeded, cache, "written") == draws(seeded, cache, "read") == draws(seeded, "")
    free = parse("g () => (y) { y = RandomNormal<shape = [4]>() }")
    assert draws(free, cache, "written") != draws(free, cache, "read")
    try:
        for seed in (1, 2):
            _native.set_seed(seed)
            assert draws(free, cache) == draws(free, "")
    finally:
        _native.set_seed(None)


def test_a_broken_assumption_is_noticed_in_a_cached_program(cache):
    model = parse("g (float[a, 3] x, float[b, 3] z) => (y) { s = Shape(z) r = Reshape(x, s) y = Shape(r) }")
    for event in ("written", "read"):
        session = load(model.SerializeToString(), cache, event)
        assert session.run(None, {"x": random(2, 3), "z": random(0, 3)})[0].tolist() == [2, 3]


def codes(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


MICROSOFT = {"domain": "com.microsoft"}
BLOCKS = {"K": 256, "N": 256, "bits": 4, "block_size": 32, **MICROSOFT}
PACKING = {
    "winograd": ("Conv", [random(1, 64, 24, 24), random(64, 64, 3, 3), random(64)], {}),
    "depthwise": ("Conv", [random(1, 256, 8, 8), random(256, 1, 3, 3)], {"group": 256}),
    "transposed": ("ConvTranspose", [random(1, 32, 8, 8), random(32, 32, 3, 3)], {}),
    "halves": ("MatMul", [random(3, 256), np.round(random(256, 256) * 8)], {}),
    "bytes": ("MatMulInteger", [codes(3, 256), codes(256, 64, dtype=np.int8)], {}),
    "byte filters": ("ConvInteger", [codes(1, 32, 8, 8), codes(32, 32, 3, 3)], {}),
    "blocks": ("MatMulNBits", [random(3, 256), codes(256, 8, 16), random(2048)], BLOCKS),
    "recurrent": ("LSTM", [random(5, 1, 32), random(1, 128, 32), random(1, 128, 32)], {"hidden_size": 32}),
    "points": ("CDist", [random(3, 64), random(64, 64)], {"metric": "euclidean", **MICROSOFT}),
}


@pytest.mark.parametrize("name", PACKING)
def test_each_format_of_packed_weights_gives_the_same_bits(cache, name):
    op, inputs, attributes = PACKING[name]
    model, feed = node_model(op, inputs, constant=range(1, len(inputs)), **attributes)
    source = model.SerializeToString()
    load(source, cache, "written")
    assert_same_bits(load(source, cache, "read").run(None, feed), load(source, "").run(None, feed))


def test_a_weight_is_stored_once_in_the_form_that_runs_need(cache):
    model = parse(
        """g (float[n, 512] x, bool c) => (y) {
            a = MatMul(x, w)
            y = If(c) <then_branch = t () => (p) { p = MatMul(a, w) },
                       else_branch = e () => (q) { q = Neg(a) }>
        }""",
        w=random(512, 512),
    ).SerializeToString()
    session, feed = load(model, cache, "written"), {"x": random(2, 512), "c": np.array(True)}
    assert_same_bits(session.run(None, feed), load(model, "").run(None, feed))
    assert entries(cache)[0].stat().st_size < 1.02 * 512 * 512 * 4


def test_a_table_costs_only_the_rows_that_are_read(tmp_path, cache):
    path, ids = save(embedder(rows=32768), tmp_path / "model.onnx"), [5, 20000, -1]
    load(path, cache, "written")
    session = load(path, cache, "read")
    assert answer(session, ids) == uncached(path, ids)
    assert mapped_kilobytes(*entries(cache)) < 4096  # Of 33,800.
    with pytest.raises(Exception, match="out of range"):
        answer(session, [32768])


def test_the_limit_drops_what_was_used_longest_ago(tmp_path, cache):
    a, b, c = (save(embedder(seed), tmp_path / f"{seed}.onnx") for seed in range(3))
    limit = {LIMIT: 7_000_000}
    load(a, cache, "written", **limit)
    in_use = load(b, cache, "written", **limit)
    load(a, cache, "read", **limit)
    load(c, cache, "written", **limit)
    assert sum(file.stat().st_size for file in cache.glob("*/*")) <= 7_000_000
    load(a, cache, "read", **limit)
    load(c, cache, "read", **limit)
    with expecting():
        assert answer(in_use) == uncached(b)


def test_a_model_over_the_limit_runs_and_drops_nothing(path, cache, tmp_path, monkeypatch):
    load(path, cache, "written")
    monkeypatch.setenv("SARDONYX_CACHE_LIMIT_BYTES", "4000000")
    large = save(embedder(rows=4096), tmp_path / "large.onnx")
    assert answer(load(large, cache, "not kept")) == uncached(large)
    load(path, cache, "read")
    with pytest.raises(Exception, match=f"{LIMIT} holds '1G', but takes a whole number of bytes"):
        load(path, cache, **{LIMIT: "1G"})


def test_only_its_user_can_read_the_cache(path, cache):
    before = os.umask(0)
    try:
        load(path, cache / "deep", "written")
    finally:
        os.umask(before)
    modes = {(each.is_dir(), stat.S_IMODE(each.stat().st_mode)) for each in [cache, *cache.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_what_another_user_could_have_written_is_not_trusted(path, cache):
    load(path, cache, "written")
    (entry,) = entries(cache)
    entry.parent.chmod(0o777)
    entry.chmod(0o666)
    load(path, cache, "dropped", "written")
    assert stat.S_IMODE(entry.parent.stat().st_mode) == 0o700

    entry.parent.rename(cache / "elsewhere")
    entry.parent.symlink_to("elsewhere")
    assert answer(load(path, cache, "not used")) == uncached(path)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_nor_is_what_belongs_to_another_user(path, cache):
    load(path, cache, "written")
    (entry,) = entries(cache)
    os.chown(entry, 12345, 12345)
    load(path, cache, "dropped", "written")
    os.chown(entry.parent, 12345, 12345)
    assert answer(load(path, cache, "not used")) == uncached(path)


def test_a_folder_that_cannot_be_made_fails_no_load(path):
    assert answer(load(path, path / "cache", "not used")) == uncached(path)


def test_a_thread_that_cannot_map_safely_leaves_the_cache_alone(path, cache):
    load(path, cache, "written")
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGBUS])
    try:
        assert answer(load(path, cache, "not used")) == uncached(path)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    load(path, cache, "read")


def test_a_read_only_cache_serves_what_it_has(tmp_path):
    script = """
        import tempfile
        first, second = (pathlib.Path(each).read_bytes() for each in sys.argv[1:])
        expected = [uncached(first), uncached(second)]
        if os.geteuid() == 0:  # Permissions do not bind root.
            os.seteuid(65534)
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            load(first, folder, "written")
            next(pathlib.Path(folder).iterdir()).chmod(0o500)
            assert [answer(load(first, folder, "read")), answer(load(second, folder, "not kept"))] == expected
    """
    with start(script, *(save(embedder(seed), tmp_path / f"{seed}.onnx") for seed in (0, 1))) as process:
        assert process.wait() == 0
