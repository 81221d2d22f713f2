"""Times a GroupQueryAttention step whose past and present are one buffer, at a small and a large capacity."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.parser

import sardonyx
from libraries import Contestant
from zoo import Feed

CAPACITIES = (128, 32_768)
POSITION = 100
OUTPUTS = ["new_keys", "new_values", "y"]
MODEL = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (float[1, 3, ?, 64] keys, float[1, 3, ?, 64] values, float[1, 1, 960] x, int32[1] last, int32 total)
    => (new_keys, new_values, y) {
    y, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads = 9, kv_num_heads = 3>(
        x, , , keys, values, last, total)
}"""


def feed_for(capacity: int) -> Feed:
    caches = {name: np.ones((1, 3, capacity, 64), np.float32) for name in ("keys", "values")}
    counts = {"last": np.array([POSITION], np.int32), "total": np.array(POSITION + 1, np.int32)}
    return {**caches, "x": np.ones((1, 1, 960), np.float32), **counts}


def from_python(model: Path, feed: Feed) -> Callable[[], float]:
    session = sardonyx.InferenceSession(model, intra_threads=1)
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for name in ("keys", "values"):
        binding.bind_ortvalue_output(f"new_{name}", sardonyx.OrtValue.ortvalue_from_numpy(feed[name]))
    binding.bind_output("y")

    def time_call() -> float:
        began = time.perf_counter()
        session.run_with_iobinding(binding)
        return time.perf_counter() - began

    return time_call


def from_c(model: Path, feed: Feed) -> Callable[[], float]:
    contestant = Contestant(Path(sardonyx.get_library_path()), model, feed, OUTPUTS)
    return lambda: contestant.time_call(contestant.inputs[:2])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(MODEL), model := Path(folder) / "step.onnx")
        for language, prepare in (("Python", from_python), ("C", from_c)):
            steps = [prepare(model, feed_for(capacity)) for capacity in CAPACITIES]
            rounds = [[step() for step in steps] for _ in range(2000)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(f"{language}: {small * 1e6:.1f} and {large * 1e6:.1f} us, {large / small:.2f}x")


if __name__ == "__main__":
    main()
