"""`sardonyx batch` and `Worker` on real Ray clusters. `make test-ray` runs these."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sardonyx
from interrupts import ctrl_c_enabled
from support import parse, random

pytestmark = pytest.mark.heavy

ADDRESS = "127.0.0.1:6379"
ROWS = 6000


@pytest.fixture(autouse=True)
def tokens(tmp_path, monkeypatch):
    """Writes a model with external data, and two files of ragged rows, which it returns."""
    monkeypatch.chdir(tmp_path)
    layers = "".join(f" p{at} = MatMul(h{at}, w) h{at + 1} = Tanh(p{at})" for at in range(24))
    text = f"""g (int64[n, t] tokens) => (float[n, 4] y) {{
        h0 = Gather(table, tokens) {layers} mean = ReduceMean<keepdims = 0>(h24, axis) y = MatMul(mean, head)
    }}"""
    model = parse(text, table=random(50, 256), w=random(256, 256) / 16, head=random(256, 4), axis=[1])
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    chance = np.random.default_rng(0)
    rows = [chance.integers(50, size=chance.integers(14, 18)).tolist() for _ in range(ROWS)]
    write(rows)
    return rows


def write(rows):
    table = pa.table({"id": range(len(rows)), "tokens": rows})
    Path("in").mkdir(exist_ok=True)
    pq.write_table(table[:100], "in/a.parquet", row_group_size=30)
    pq.write_table(table[100:], "in/b.parquet")


def plain_run(rows):
    session = sardonyx.InferenceSession("model.onnx", intra_threads=1)
    return [session.run(None, {"tokens": [row]})[0][0].tolist() for row in rows]


@contextlib.contextmanager
def batch(*flags, under=()):
    command = [*under, sys.executable, "-m", "sardonyx", "batch", "model.onnx", "in", "out", "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    out, err = process.communicate(timeout=900)
    assert process.returncode == status, err
    assert {path.name for path in Path().iterdir()} - {"model.onnx", "weights.bin", "in"} == (
        set() if status else {"out"}
    )
    return err if status else json.loads(out)


def assert_scored(rows):
    assert pq.read_table("out").to_pydict() == {
        "id": list(range(len(rows))),
        "tokens": rows,
        "y": plain_run(rows),
    }


def wait_for(condition, process):
    deadline = time.monotonic() + 900
    while not (found := condition()):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def drafts(pattern="*"):
    return list(Path().glob(f"_sardonyx-drafts-*/{pattern}"))


def unfinished():
    return {draft.name for draft in drafts() if not draft.stat().st_size}


def processes_below(pid):
    """A process and its descendants, with their command lines."""
    found = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        found[pid] = Path(f"/proc/{pid}/cmdline").read_text()
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                found |= processes_below(int(child))
    return found


def test_this_machine_is_the_default(tokens):
    write(tokens[:200])
    with batch("--workers=1", "--threads=2") as process:
        wait_for(drafts, process)
        listeners = subprocess.check_output(["ss", "-Htlnp"], text=True).splitlines()
        summary = finish(process)
    assert (summary["rows"], summary["workers"], summary["threads"]) == (200, 1, 2)
    assert_scored(tokens[:200])
    assert listeners
    assert [line for line in listeners if "127.0.0.1" not in line.split()[3]] == []


def test_the_ray_of_this_machine_contacts_nothing_outside_it(tokens, tmp_path_factory):
    """With nothing set up for it. A name server counts as outside, wherever it is."""
    write(tokens[:200])
    log = tmp_path_factory.mktemp("trace") / "calls"
    trace = ["strace", "-f", "--seccomp-bpf", "-o", log, "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    assert not [name for name in os.environ if name.startswith("RAY_") and name != "RAY_TMPDIR"]
    with batch("--workers=1", under=trace) as process:
        finish(process)
    peers = set(re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', log.read_text(errors="replace")))
    assert peers
    loopback = ("127.0.0.1", "::1", "::ffff:127.0.0.1")
    assert [(host, port) for port, host in peers if host not in loopback or port == "53"] == []


def test_every_row_comes_out_once_though_a_worker_is_killed(cluster, tokens):
    def kill_a_worker_within_a_piece():
        """Only the second node's worker stops, so a draft that stays empty while others end is its own."""
        if len(unfinished()) < 3:
            return None
        node = processes_below(cluster)
        (victim,) = (pid for pid, command in node.items() if command.startswith("ray::MapWorker"))
        os.kill(victim, signal.SIGSTOP)
        open_then, started = unfinished(), len(drafts())
        wait_for(lambda: len(drafts()) >= started + 3 and len(open_then & unfinished()) <= 1, process)
        stuck = open_then & unfinished()
        os.kill(victim, signal.SIGKILL if stuck else signal.SIGCONT)
        return stuck

    with batch(f"--address={ADDRESS}") as process:
        wait_for(lambda: len(drafts()) >= 6, process)
        (lost,) = wait_for(kill_a_worker_within_a_piece, process)
        assert not Path("out").exists()
        wait_for(lambda: drafts(lost.replace(".0", ".1")), process)
        assert finish(process)["workers"] == 3
    assert_scored(tokens)


@pytest.mark.usefixtures("cluster")
def test_a_bad_row_is_reported_by_its_position(tokens):
    write([*tokens[:345], [1, 2, 50], *tokens[:100]])
    with batch(f"--address={ADDRESS}", "--workers=1") as process:
        error = finish(process, status=1)
    assert error.splitlines()[-1].startswith("Error: Row 245 (counting from 0) of in/b.parquet: ")
    assert "Traceback" not in error


@pytest.mark.parametrize(
    ("address", "message"), [("127.0.0.1:9", "Cannot reach 127.0.0.1:9"), ("ray://127.0.0.1:9", "HOST:PORT")]
)
def test_a_wrong_address_is_refused_at_once(address, message):
    with batch(f"--address={address}") as process:
        assert message in finish(process, status=1)


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(number):
    with ctrl_c_enabled(), batch(f"--address={ADDRESS}", "--workers=1") as process:
        wait_for(lambda: len(drafts()) >= 2, process)
        process.send_signal(number)
        assert "Traceback" not in finish(process, status=128 + number)


PIPELINE = """
import json, os, sys
import numpy as np, ray
from sardonyx.batch import SharedModel, Worker

class Telling(Worker):
    def __call__(self, batch):
        scored = super().__call__(batch)
        return {**scored, "threads": np.full(len(scored["y"]), self.session._sess.threads())}

ray.init(sys.argv[1])
model = SharedModel("model.onnx")
os.remove("model.onnx"), os.remove("weights.bin")
tokens = json.loads(sys.argv[2])
rows = ray.data.from_items([{"id": at, "tokens": np.array(row)} for at, row in enumerate(tokens)])
common = {"fn_constructor_args": [model], "compute": ray.data.ActorPoolStrategy(size=1), "batch_size": 8}
rows = rows.map_batches(
    Worker, fn_constructor_kwargs={"outputs": {"y": "arrow"}}, batch_format="pyarrow", **common
).map_batches(Telling, num_cpus=2, **common)
names = ["id", "threads", "arrow", "y"]
found = [[np.asarray(row[name]).tolist() for name in names] for row in rows.take_all()]
with open("found.json", "w") as file:
    json.dump(sorted(found), file)
"""


@pytest.mark.usefixtures("cluster")
def test_the_worker_in_map_batches_needs_no_files_and_takes_its_share_of_cpus(tokens):
    rows = [row[:14] for row in tokens[:8]] + tokens[8:20]
    expected = [[at, 2, y, y] for at, y in enumerate(plain_run(rows))]
    subprocess.run([sys.executable, "-c", PIPELINE, ADDRESS, json.dumps(rows)], check=True, timeout=900)
    assert json.loads(Path("found.json").read_text()) == expected


@pytest.mark.usefixtures("cluster")
def test_rays_own_tensor_columns_are_read(tokens):
    rows = [row[:14] for row in tokens[:40]] + tokens[40:80]
    script = """if True:
        import json, sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
        from ray.data.extensions import ArrowTensorArray
        rows = [np.array([row]) for row in json.loads(sys.argv[1])]
        for name, part in [("a", np.stack(rows[:40])), ("b", np.fromiter(rows[40:], object))]:
            column = ArrowTensorArray.from_numpy(part)
            assert isinstance(column, pa.ExtensionArray)
            pq.write_table(pa.table({"tokens": column}), f"in/{name}.parquet")
    """
    subprocess.run([sys.executable, "-c", script, json.dumps(rows)], check=True)
    with batch(f"--address={ADDRESS}", "--workers=1", "--drop=tokens") as process:
        finish(process)
    assert pq.read_table("out").to_pydict() == {"y": plain_run(rows)}


def test_every_row_comes_out_once_though_a_node_is_lost(cluster, tokens):
    """Comes last, since the node stays lost."""
    with batch(f"--address={ADDRESS}") as process:
        wait_for(lambda: len(drafts()) >= 6 and len(unfinished()) == 3, process)
        for pid in processes_below(cluster):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert not Path("out").exists()
        finish(process)
    assert_scored(tokens)
