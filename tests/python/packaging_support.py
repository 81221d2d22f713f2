"""What the tests of installs and packages run."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = "import sardonyx as ort; print(ort.InferenceSession('model.onnx').run(None, {'x': [[1, 1, 1]]})[0])"


def run_cpp_example(run, *definitions):
    run("cmake", "-S", ROOT / "examples/cpp", "-B", "example", "-G", "Ninja", *definitions)
    run("cmake", "--build", "example")
    return run("example/run_model", "model.onnx")
