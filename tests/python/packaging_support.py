"""What the tests of installs and packages run."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = "import sardonyx as ort; print(ort.InferenceSession('model.onnx').run(None, {'x': [[1, 1, 1]]})[0])"


def run_cpp_example_on_package(run, python):
    """With the headers and the library of the Python package."""
    script = "import sardonyx; print(sardonyx.get_include(), sardonyx.get_library_path(), sep='\\n')"
    include, library = run(*python, "-c", script).splitlines()
    source = ROOT / "examples/cpp/run_model.cc"
    run(
        "c++",
        "-std=c++20",
        f"-I{include}",
        source,
        library,
        f"-Wl,-rpath,{Path(library).parent}",
        "-o",
        "program",
    )
    return run("./program", "model.onnx")


def run_cpp_example(run, *definitions):
    run("cmake", "-S", ROOT / "examples/cpp", "-B", "example", "-G", "Ninja", *definitions)
    run("cmake", "--build", "example")
    return run("example/run_model", "model.onnx")
