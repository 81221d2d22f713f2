"""`sardonyx batch`, with a loop in this process in place of Ray. tests/cluster has the real thing."""

import contextlib
import dataclasses
import datetime
import itertools
from pathlib import Path

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

from sardonyx._cli import batch
from sardonyx.batch import _cluster
from sardonyx.batch._destination import new_draft
from sardonyx.batch._pieces import PieceWriter
from sardonyx.batch._source import Location


@dataclasses.dataclass
class Loop:
    #: How many workers die on each piece before one gets through.
    deaths: int = 0
    is_shared: bool = True

    def write_drafts(self, job, pieces, drafts, _workers, _threads):
        writer = PieceWriter(job, pieces, drafts if self.is_shared else drafts / "elsewhere")
        for piece in reversed(pieces):
            for _ in range(self.deaths):
                Path((drafts / new_draft(drafts, piece)).path).write_bytes(b"PAR1 cut short")
            (receipt,) = writer({"piece": [piece.number]}).to_pylist()
            if receipt["error"]:
                raise _cluster.Fail(receipt["error"])
            yield piece, receipt["draft"]


@pytest.fixture(autouse=True)
def loop(monkeypatch, save, tmp_path):
    save("g (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }")
    pq.write_table(rows(100), tmp_path / "in.parquet", row_group_size=30)
    loop = Loop()
    monkeypatch.setattr(batch, "is_installed", lambda _: True)
    monkeypatch.setattr(_cluster, "import_ray", lambda **_: None)
    monkeypatch.setattr(_cluster, "connected", lambda *_: contextlib.nullcontext([2, 3]))
    monkeypatch.setattr(_cluster, "write_drafts", loop.write_drafts)
    return loop


def rows(count):
    noon = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.timezone.utc)
    other = [{"when": noon, "maybe": at or None} for at in range(count)]
    return pa.table({"id": range(count), "other": other, "x": [[at, 0.5] for at in range(count)]})


def listing():
    return {path.as_posix(): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("deaths", [0, 3])
@pytest.mark.parametrize("exists", [False, True])
def test_rows_come_out_once_in_order_with_their_columns(cli, loop, deaths, exists):
    loop.deaths = deaths
    if exists:
        Path("out").mkdir()
    outcome = cli("batch", "model.onnx", "in.parquet", "out", "--json")
    result = pq.read_table("out")
    assert result.drop_columns("y") == pq.read_table("in.parquet")
    assert result["y"].to_pylist() == [[-at, -0.5] for at in range(100)]
    assert (outcome.json["rows"], outcome.json["files"]) == (100, 4)
    assert "of 100 rows" in outcome.err
    parts = {f"out/part-0000{number}.parquet" for number in range(4)}
    assert listing().keys() == {"model.onnx", "in.parquet", "out", "out/_SUCCESS", *parts}


def test_partitions_stay_and_can_feed_inputs(cli):
    pq.write_to_dataset(
        pa.table({"year": [7, 8], "site": ["a/b", "c"], "v": [1, 2]}), "set", ["year", "site"]
    )
    for name in ("_SUCCESS", "README.md", ".part.parquet.crc"):
        Path("set", name).write_text("not data")
    outcome = cli(
        "batch", "model.onnx", "set", "out", "--input", "year,v", "--output", "y=score", "--drop", "v"
    )
    assert [line for line in outcome.err.splitlines() if "Passing over" in line] == [
        "Passing over set/README.md, which is not Parquet."
    ]
    assert pq.read_table("out").to_pylist() == [
        {"score": [-7, -1], "year": 7, "site": "a/b"},
        {"score": [-8, -2], "year": 8, "site": "c"},
    ]


def test_a_store_without_renames_gets_the_same_result(cli, monkeypatch, tmp_path):
    store = pa.fs.SubTreeFileSystem(str(tmp_path), pa.fs.LocalFileSystem())
    monkeypatch.setattr(Location, "of", lambda name: Location(store, name, name))
    cli("batch", "model.onnx", "in.parquet", "bucket/out")
    assert pq.read_table("bucket/out")["id"].to_pylist() == list(range(100))
    assert [path.name for path in Path("bucket").rglob("_*")] == ["_SUCCESS"]


def test_an_earlier_result_is_replaced_only_on_request_and_on_success(cli, loop):
    cli("batch", "model.onnx", Path("in.parquet").resolve().as_uri(), "out")
    pq.write_table(rows(3), "in.parquet")
    before = listing()
    assert "Add --overwrite" in cli("batch", "model.onnx", "in.parquet", "out", status=1).err
    loop.deaths = 4
    error = cli("batch", "model.onnx", "in.parquet", "out", "--overwrite", status=1).err
    assert "4 workers died on rows 0 to 2 of in.parquet" in error
    assert listing() == before
    loop.deaths = 0
    cli("batch", "model.onnx", "in.parquet", "out", "--overwrite")
    assert pq.read_table("out").num_rows == 3

    Path("out/notes.txt").touch()
    assert "such as notes.txt" in cli("batch", "model.onnx", "in.parquet", "out", "--overwrite", status=1).err


@pytest.mark.parametrize("failing_move", range(10))
def test_a_failure_amid_the_moves_puts_the_earlier_result_back(cli, monkeypatch, failing_move):
    class Failing(pa.fs.LocalFileSystem):
        def move(self, source, target):
            if next(moves) == failing_move:
                raise OSError("Connection reset")
            super().move(source, target)

    cli("batch", "model.onnx", "in.parquet", "out")
    before, moves = listing(), itertools.count()
    monkeypatch.setattr(
        Location, "of", lambda name: Location(Failing(), Path(name).resolve().as_posix(), name)
    )
    outcome = cli("batch", "model.onnx", "in.parquet", "out", "--overwrite", "--drop=id", status=1)
    assert "Connection reset" in outcome.err
    assert listing() == before


def test_the_inputs_may_all_come_from_folders(cli):
    pq.write_to_dataset(pa.table({"a": [7, 7], "b": [8, 8], "id": [1, 2]}), "set", ["a", "b"])
    cli("batch", "model.onnx", "set", "out", "--input", "a,b")
    assert pq.read_table("out")["y"].to_pylist() == [[-7, -8]] * 2
    Path("set/a=7").rename("set/a=2024_01")
    assert "not a number" in cli("batch", "model.onnx", "set", "other", "--input", "a,b", status=1).err


@pytest.mark.parametrize(
    "sign", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"]
)
def test_a_table_whose_files_hold_deleted_rows_is_refused(cli, sign):
    Path("set", sign).parent.mkdir(parents=True)
    Path("set", sign).touch()
    Path("in.parquet").rename("set/a.parquet")
    assert "Export the table" in cli("batch", "model.onnx", "set", "out", status=1).err


def test_a_file_that_is_replaced_during_the_run_is_noticed(cli, monkeypatch):
    def replace_input(*_):
        pq.write_table(rows(101)[1:], "in.parquet", row_group_size=30)
        return contextlib.nullcontext([1])

    monkeypatch.setattr(_cluster, "connected", replace_input)
    assert "changed during the run" in cli("batch", "model.onnx", "in.parquet", "out", status=1).err


def test_a_page_that_fails_its_checksum_is_not_passed_on(cli):
    table = rows(1).append_column("note", [["intact"]])
    pq.write_table(table, "in.parquet", compression="none", write_statistics=False, write_page_checksum=True)
    Path("in.parquet").write_bytes(Path("in.parquet").read_bytes().replace(b"intact", b"broken"))
    assert "checksum" in cli("batch", "model.onnx", "in.parquet", "out", status=1).err


def test_rows_are_mixed_only_on_request(cli, save, caplog):
    save("g (float[n, 2] x) => (float[n, 2] y) { y = Softmax<axis = 0>(x) }")
    assert cli("batch", "model.onnx", "in.parquet", "out", "--json").json["rows_per_run"] == 1
    assert "Each row runs alone, since the Softmax node" in caplog.text
    assert pq.read_table("out")["y"].to_pylist() == [[1, 1]] * 100
    assert (
        cli("batch", "model.onnx", "in.parquet", "mixed", "--json", "--mix-rows").json["rows_per_run"] == 32
    )
    assert pq.read_table("mixed")["y"][0][1].as_py() == 1 / 32


@pytest.mark.parametrize("position", [0, 77])
def test_a_bad_row_is_named_and_nothing_is_left(cli, position):
    Path("set").mkdir()
    pq.write_table(pa.table({"x": [[1]] * (position == 0) or [[1, 2]]}), "set/a.parquet")
    pq.write_table(
        pa.table({"x": [[1, 2]] * 77 + [None] * (position != 0)}), "set/b.parquet", row_group_size=9
    )
    before = listing()
    error = cli("batch", "model.onnx", "set", "out", status=1).err
    assert f"Row {position} (counting from 0) of set/{'b' if position else 'a'}.parquet: " in error
    assert listing() == before


def test_a_damaged_file_is_named(cli):
    content = bytearray(Path("in.parquet").read_bytes())
    offset = pq.read_metadata("in.parquet").row_group(2).column(0).data_page_offset
    content[offset : offset + 20] = b"\xff" * 20
    for damaged in (content, content[:-9]):
        Path("in.parquet").write_bytes(damaged)
        assert (
            "Cannot read in.parquet as Parquet"
            in cli("batch", "model.onnx", "in.parquet", "out", status=1).err
        )
        assert not Path("out").exists()


def test_a_data_set_without_rows_gives_an_empty_result(cli):
    pq.write_table(rows(1)[:0], "in.parquet")
    assert "Scored 0 rows" in cli("batch", "model.onnx", "in.parquet", "out").out
    assert list(Path("out").iterdir()) == [Path("out/_SUCCESS")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent out", "absent does not exist"),
        ("in.parquet model.onnx", "is a file, but the output is a folder"),
        (". out", "lie one within the other"),
        ("in.parquet out --input x=z", "in.parquet: Input 'x' needs one column 'z'"),
        ("in.parquet out --input a --input x=b", "gives 'x' twice"),
        ("in.parquet out --constant x=one", "takes JSON"),
        ("in.parquet out --output y=id", "already has a column 'id'"),
        ("in.parquet out --drop z", "no 'z' to drop"),
        ("in.parquet out --address auto --threads 4", "No node of the cluster has 4 CPUs"),
    ],
)
def test_mistakes_are_named(cli, arguments, message):
    assert message in cli("batch", "model.onnx", *arguments.split(), status=1).err
    assert listing().keys() == {"model.onnx", "in.parquet"}


def test_a_full_disk_is_reported(cli, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(pq.ParquetWriter, "write_table", fail)
    error = cli("batch", "model.onnx", "in.parquet", "out", status=1).err
    assert "Rows 96 to 99 of in.parquet: OSError: No space left" in error
    assert listing().keys() == {"model.onnx", "in.parquet"}


def test_storage_that_workers_lack_is_explained(cli, loop):
    loop.is_shared = False
    assert "storage that every node has" in cli("batch", "model.onnx", "in.parquet", "out", status=1).err


def test_as_many_workers_start_as_fit_on_the_nodes(cli):
    summary = cli("batch", "model.onnx", "in.parquet", "out", "--address=auto", "-t", 2, "--json").json
    assert (summary["workers"], summary["threads"]) == (2, 2)


def test_the_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr(batch, "is_installed", lambda _: False)
    assert "ray[data]" in cli("batch", "model.onnx", "in.parquet", "out", status=1).err
