"""Pieces cover a data set exactly, in whatever order a worker gets them."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sardonyx.batch._source import Location, Reader, cut, find_files


@pytest.mark.parametrize("seed", range(8))
def test_each_piece_gives_its_own_rows(tmp_path, seed):
    chance = random.Random(seed)
    for name, rows in [("a", chance.randint(1, 900)), ("b", 0), ("c", 200)]:
        table = pa.table({"id": [f"{name}{at}" for at in range(rows)]})
        pq.write_table(table, tmp_path / name, row_group_size=chance.choice([7, 100, 1000]))
    files = find_files(Location.of(str(tmp_path)))
    pieces = cut(files, chance.randint(1, 2), chance.choice([1, 3, 32]))
    assert [(piece.file, at) for piece in pieces for at in range(piece.start, piece.stop)] == [
        (file, at) for file in files for at in range(file.rows)
    ]
    reader = Reader()
    for piece in [*pieces, *pieces[::3], *chance.choices(pieces, k=10)]:
        read = [
            pair
            for start, table in reader.windows(piece)
            for pair in enumerate(table["id"].to_pylist(), start)
        ]
        assert read == [(at, f"{piece.file.location.path[-1]}{at}") for at in range(piece.start, piece.stop)]
