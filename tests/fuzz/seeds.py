"""Writes the fuzzer's seeds: the runs that recorder.py saved, onnx's backend cases and the stored models.
Some of them also come as ONNX Runtime saves them.

Usage: seeds.py RECORDED_FOLDER SEED_FOLDER
"""

import contextlib
import hashlib
import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from backend_cases import small_cases
from peer_files import STORED, saved_by_peer
from reduction.sources import DOMAINS

LARGEST = 16_000
#: The .ort reader knows no operators, so a sample of them is enough.
SEEDS_FOR_EACH_ORT_FILE = 20


def recorded_runs(folder):
    for case in sorted(folder.glob("*/model.onnx")):
        yield onnx.load(case), [onnx.load_tensor(path) for path in sorted(case.parent.glob("in_*.pb"))]


def backend_runs():
    for case in small_cases():
        model = onnx.load_from_string(case.model)
        weights = {tensor.name for tensor in model.graph.initializer}
        names = [each.name for each in model.graph.input if each.name not in weights]
        feed = zip(names, case.data_sets[0][0], strict=False)
        yield model, [numpy_helper.from_array(x, name) for name, x in feed if isinstance(x, np.ndarray)]


def stored_runs():
    """These hold the operators that only the optimiser makes."""
    for path in sorted(Path(__file__).parents[1].glob("python/stored/*/models/*.onnx")):
        with np.load(path.with_suffix(".npz")) as arrays:
            names = [name for name in arrays if name.startswith("in:")]
            yield onnx.load(path), [numpy_helper.from_array(arrays[name], name[3:]) for name in names]


def seeds_of(model, feed):
    """The model with its feed as defaults."""
    model.ir_version = max(model.ir_version, 4)
    model.graph.initializer.extend(feed)
    # A mutation may then bring in any operator.
    imported = {"ai.onnx", *(opset.domain for opset in model.opset_import)}
    model.opset_import.extend(helper.make_opsetid(name, 1) for name in sorted({*DOMAINS.values()} - imported))
    if model.ByteSize() > LARGEST:
        return
    yield model.SerializeToString()


def as_ort(seed):
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(Exception):  # It refuses many.
        yield saved_by_peer(seed, Path(scratch, "seed.ort"), "none").read_bytes()


def main(recorded, seeds):
    seeds.mkdir(parents=True, exist_ok=True)
    runs = itertools.chain(recorded_runs(recorded), backend_runs(), stored_runs())
    models = [seed for model, feed in runs for seed in seeds_of(model, feed)]
    ort_files = [file for seed in models[::SEEDS_FOR_EACH_ORT_FILE] for file in as_ort(seed)]
    for suffix, contents in (("onnx", models), ("ort", ort_files)):
        for seed in contents:
            (seeds / f"{hashlib.sha256(seed).hexdigest()[:16]}.{suffix}").write_bytes(seed)
    shutil.copytree(STORED, seeds, dirs_exist_ok=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
