"""Damage, races, a kill and a full disk give neither a wrong result nor a failed load."""

import contextlib
import itertools
import os
import random
import resource
import signal
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sardonyx
from model_cache import (
    ROWS,
    answer,
    embedder,
    entries,
    expecting,
    flip,
    load,
    logged,
    options_for,
    save,
    start,
    uncached,
)

#: In the embedder's entry, which has its weights, its table and then the rest.
IN_WEIGHTS, IN_TABLE = 500_000, 2_000_000


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    return save(embedder(), tmp_path / "model.onnx")


@pytest.fixture
def entry(path, cache):
    load(path, cache, "written")
    return entries(cache)[0]


def quietly_answer(source, cache, ids=range(ROWS)):
    options = options_for(cache)
    options.log_severity_level = 3
    return answer(sardonyx.InferenceSession(source, options), ids)


@pytest.mark.parametrize("rows", [ROWS, 4], ids=["with a table", "without"])
def test_a_changed_bit_anywhere_is_noticed_or_harmless(tmp_path, cache, rows):
    path, ids = save(embedder(rows=rows), tmp_path / "model.onnx"), range(0, rows, 3)
    expected = uncached(path, ids)
    load(path, cache, "written")
    size, draw = entries(cache)[0].stat().st_size, random.Random(rows)
    tail = [*draw.sample(range(size - 3000, size), 10), *range(size - 32, size, 8)]
    for position in [0, *draw.sample(range(size), 10), *tail]:
        flip(*entries(cache), position)
        with logged() as messages:
            assert answer(sardonyx.InferenceSession(path, options_for(cache)), ids) == expected
        assert any("damaged" in text for text in messages), position
        quietly_answer(path, cache, [0])
        load(path, cache, "read")


DAMAGE = {
    "emptied": lambda file: os.truncate(file, 0),
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
    "lengthened": lambda file: os.truncate(file, file.stat().st_size + 1),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "scrambled": lambda file: file.write_bytes(random.Random(0).randbytes(file.stat().st_size)),
    "a folder": lambda file: (file.unlink(), file.mkdir()),
    "a pipe": lambda file: (file.unlink(), os.mkfifo(file)),
    "a link": lambda file: (file.unlink(), file.symlink_to("nowhere")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_cache_whose_every_file_is_damaged_mends_itself(tmp_path, cache, damage):
    path = save(embedder(), tmp_path / "model.onnx", external=True)
    expected = answer(load(path, cache, "written"))
    for file in list(cache.glob("*/*")):
        DAMAGE[damage](file)
    assert answer(load(path, cache, "dropped", "written")) == expected
    load(path, cache, "read")


def test_one_entry_does_not_pass_for_another(path, cache, entry, tmp_path):
    load(save(embedder(seed=1), tmp_path / "other.onnx"), cache, "written")
    (other,) = set(entries(cache)) - {entry}
    other.replace(entry)
    assert answer(load(path, cache, "dropped", "written")) == uncached(path)


def test_a_damaged_row_is_found_when_it_is_read(path, cache, entry):
    flip(entry, IN_TABLE)
    session = load(path, cache, "read")
    with expecting():
        assert answer(session, [0, -1]) == uncached(path, [0, -1])
    expected = uncached(path)
    path.unlink()  # The session holds it open.
    with expecting("compiled again"):
        assert answer(session) == expected
    assert not entry.exists()


def test_or_at_once_if_the_session_may_keep_no_copy_of_the_model(tmp_path, cache):
    path = save(embedder(), tmp_path / "model.onnx", external=True)
    options, data = options_for(cache), (tmp_path / "weights").read_bytes()
    options.add_external_initializers_from_files_in_memory(["weights"], [data], [len(data)])
    with expecting("written", "dropped", "written"):
        sardonyx.InferenceSession(path, options)
        flip(*entries(cache), IN_TABLE)
        session = sardonyx.InferenceSession(path, options)
    assert answer(session) == uncached(path)


@pytest.mark.parametrize(
    ("change", "events"),
    [
        (os.unlink, []),
        (os.utime, []),
        (lambda file: file.write_bytes(file.read_bytes()), []),
        (DAMAGE["emptied"], ["compiled again"]),
        (DAMAGE["cut"], ["compiled again"]),
        (DAMAGE["scrambled"], ["compiled again"]),
        (lambda file: flip(file, IN_WEIGHTS), ["compiled again"]),
        (lambda file: flip(file, IN_TABLE), ["compiled again"]),
        (lambda file: (flip(file, IN_WEIGHTS), file.unlink()), ["compiled again"]),
    ],
)
def test_an_entry_may_change_under_a_session(path, cache, entry, change, events):
    session = load(path, cache, "read")
    expected = answer(session)
    change(entry)
    with expecting(*events):
        assert [answer(session), answer(session)] == [expected, expected]


def test_a_new_session_does_not_share_the_damaged_program_of_a_living_one(path, cache, entry):
    living = load(path, cache, "read")
    expected = answer(living)
    flip(entry, IN_WEIGHTS)
    assert answer(load(path, cache, "written")) == expected


@pytest.mark.parametrize("change", ["cut", "flipped and put back", "touched"])
def test_or_during_its_runs(path, cache, entry, change):
    def meddle():
        time.sleep(0.01)
        if change == "cut":
            return os.truncate(entry, IN_WEIGHTS)
        with entry.open("r+b", buffering=0) as file:
            byte = os.pread(file.fileno(), 1, IN_WEIGHTS + 3)
            for written in itertools.cycle([byte] if change == "touched" else [b"\x7f", byte]):
                os.pwrite(file.fileno(), written, IN_WEIGHTS + 3)
                if is_over.wait(0.002):
                    return None
        return None

    options, expected, is_over = options_for(cache), uncached(path), threading.Event()
    options.log_severity_level = 3
    session = sardonyx.InferenceSession(path, options)
    with ThreadPoolExecutor(3) as threads:
        meddler = threads.submit(meddle)
        try:
            assert set(threads.map(lambda _: answer(session), range(12))) == {expected}
        finally:
            is_over.set()
    meddler.result()
    assert answer(session) == expected


def test_a_run_is_an_error_if_the_model_is_lost_as_well(path, cache, entry):
    session = load(path, cache, "read")
    flip(entry, IN_WEIGHTS)
    flip(path, 100_000)
    with (
        expecting("compiled again"),
        pytest.raises(Exception, match=r"cache is damaged.*Create a new session"),
    ):
        answer(session)


@pytest.mark.forks
def test_a_forked_child_keeps_the_mapping_and_gets_over_damage(path, cache, entry):
    script = """
        path, cache, entry = map(pathlib.Path, sys.argv[1:])
        session = load(path, cache, "read")
        expected = uncached(path)
        import faulthandler
        faulthandler.enable()  # It would end the process if the lost pages were touched.
        if os.fork() == 0:
            assert answer(session) == expected
            os.truncate(entry, 0)
            with expecting("compiled again"):
                assert answer(session) == expected
            os._exit(0)
        assert os.wait()[1] == 0
        with expecting("compiled again"):
            assert answer(session) == expected
    """
    with start(script, path, cache, entry) as process:
        assert process.wait() == 0


def test_processes_that_race_to_write_an_entry_all_map_the_same_file(path, cache):
    script = """
        print(flush=True)
        sys.stdin.readline()
        session = sardonyx.InferenceSession(sys.argv[1], options_for(sys.argv[2]))
        maps = pathlib.Path("/proc/self/maps").read_text().splitlines()
        print(zlib.crc32(answer(session)), *{line.split()[4] for line in maps if ".model" in line})
    """
    with contextlib.ExitStack() as cleanup:
        processes = [cleanup.enter_context(start(script, path, cache)) for _ in range(4)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        reports = {process.stdout.read() for process in processes}
    (entry,) = entries(cache)
    assert reports == {f"{zlib.crc32(uncached(path))} {entry.stat().st_ino}\n"}
    assert not list(cache.glob("*/*.partial"))


def test_loads_race_with_eviction_and_clearing(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("SARDONYX_CACHE_LIMIT_BYTES", "4000000")
    paths = [save(embedder(seed), tmp_path / f"{seed}/model.onnx", external=True) for seed in range(3)]
    ids = np.arange(0, ROWS, 64)

    def use(turn):
        if turn % 5 == 0:
            for file in list(cache.glob("*/*")):
                file.unlink(missing_ok=True)
        return quietly_answer(paths[turn % 3], cache, ids)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(use, range(30))) == [uncached(path, ids) for path in paths] * 10


@contextlib.contextmanager
def stopped_in_a_write(script, path, cache):
    """Gives the process, which has written a part of the entry."""

    def is_half_written():
        return any(1 << 20 < file.stat().st_size < 1 << 25 for file in cache.glob("*/*.partial"))

    with start(script, path, cache) as process:
        try:
            # It runs in short turns, so that it cannot get through the write unseen.
            while True:
                process.send_signal(signal.SIGSTOP)
                assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
                if is_half_written():
                    break
                process.send_signal(signal.SIGCONT)
                time.sleep(0.001)
            yield process
        finally:
            process.kill()


def test_a_kill_in_the_middle_of_a_write_leaves_nothing_that_counts(tmp_path, cache):
    path = save(embedder(rows=65536), tmp_path / "model.onnx")
    with stopped_in_a_write("load(*sys.argv[1:])", path, cache):
        load(save(embedder(), tmp_path / "other.onnx"), cache, "written")
    assert (len(entries(cache)), len(list(cache.glob("*/*.partial")))) == (1, 1)
    assert answer(load(path, cache, "written")) == uncached(path)
    assert not list(cache.glob("*/*.partial"))


def test_a_disk_that_fills_up_in_the_middle_of_a_write_fails_no_load(tmp_path, cache):
    path = save(embedder(rows=65536), tmp_path / "model.onnx")
    script = "path, cache = sys.argv[1:]; assert answer(load(path, cache, 'not kept')) == uncached(path)"
    with stopped_in_a_write(script, path, cache) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1 << 25, 1 << 25))
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert entries(cache) + list(cache.glob("*/*.partial")) == []


def test_nor_does_one_that_has_no_room_from_the_start(path, cache):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        session = load(path, cache, "not kept")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert answer(session) == uncached(path)
    assert entries(cache) == []
