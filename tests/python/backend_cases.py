"""The cases of onnx's backend suite, from the installed package."""

import functools
import json
import os
import pickle
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from onnx.backend.test.runner import Runner

HERE = Path(__file__).parent
#: For each case that cannot pass, the reason.
KNOWN_FAILURES = {
    name: entry["reason"]
    for entry in json.loads((HERE / "backend/known_failures.json").read_text())
    for name in entry["cases"]
}


class Case(NamedTuple):
    name: str
    model: bytes
    #: Pairs of inputs and expected outputs.
    data_sets: list
    rtol: float
    atol: float

    def check(self, run):
        """Throws unless `run`, a function from a list of inputs to the outputs, gives what is expected."""
        for inputs, expected in self.data_sets:
            _assert_similar(list(run(inputs)), expected, self.rtol, self.atol)


def _assert_similar(actual, expected, rtol, atol):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        # The suite's own comparison overlooks missing items of a sequence.
        assert isinstance(actual, list)
        for a, e in zip(actual, expected, strict=True):
            _assert_similar(a, e, rtol, atol)
    else:
        Runner.assert_similar_outputs([expected], [actual], rtol, atol)


def _plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if value is None else np.asarray(value)


def _read_values(paths, declared):
    values = []
    for path, info in zip(sorted(paths), declared, strict=False):
        if info.type.HasField("sequence_type"):
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes())))
        else:
            values.append(numpy_helper.to_array(onnx.load_tensor(path)))
    return values


def _from_folder(case):
    folder = Path(case.model_dir)
    model = onnx.load(folder / "model.onnx")
    data_sets = [
        (
            _read_values(data.glob("input_*.pb"), model.graph.input),
            _read_values(data.glob("output_*.pb"), model.graph.output),
        )
        for data in sorted(folder.glob("test_data_set*"))
    ]
    return Case(case.name, model.SerializeToString(), data_sets, case.rtol, case.atol)


def _generate():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kinds = {"node", *(folder.name for folder in Path(DATA_DIR).iterdir() if folder.is_dir())} - {
            "real",
            "light",
        }
        found = [case for kind in kinds for case in load_model_tests(kind=kind)]
    return [
        _from_folder(case)
        if case.model is None
        else Case(case.name, case.model.SerializeToString(), _plain(case.data_sets), case.rtol, case.atol)
        for case in sorted(found, key=lambda case: case.name)
    ]


@functools.cache
def small_cases():
    """Every case but the whole networks. Generating them is slow, so they are kept in the build folder."""
    cache = HERE.parents[1] / f"build/backend-cases-{onnx.__version__}-{np.__version__}.pickle"
    if not cache.exists():
        cache.parent.mkdir(exist_ok=True)
        partial = cache.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(_generate()))
        partial.replace(cache)
    return pickle.loads(cache.read_bytes())


def network_paths():
    """Well-known networks with made-up weights."""
    return sorted(Path(DATA_DIR).glob("light/*.onnx"))


def network_case(path):
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [
        Runner.generate_dummy_data(x, seed=0, name=path.stem, random=False)
        for x in model.graph.input
        if x.name not in weights
    ]
    outputs = _read_values(path.parent.glob(f"{path.stem}_output_*.pb"), model.graph.output)
    (listed,) = (case for case in load_model_tests(kind="real") if case.url.endswith(path.name))
    return Case(listed.name, model.SerializeToString(), [(inputs, outputs)], listed.rtol, listed.atol)
