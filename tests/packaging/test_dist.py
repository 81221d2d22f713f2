"""What `make dist` has built. Each package runs a model from outside the checkout."""

import json
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

import sardonyx
import toolchains
from dist import MANYLINUX, PYTHONS, building_python
from packaging_support import ROOT, SCRIPT, run_cpp_example, run_cpp_example_on_package

pytestmark = pytest.mark.heavy
VERSION = sardonyx.__version__
STABLE_WHEEL = f"sardonyx-*-cp312-abi3-{MANYLINUX}.whl"
LINUX_ARCHIVE = "sardonyx-*-linux-*.tar.gz"
MUSL_ARCHIVE = "sardonyx-*-musl-*.tar.gz"
WINDOWS_ARCHIVE = "sardonyx-*-windows-*.zip"
LIBRARY_DEB = "libsardonyx_*.deb"


def package(pattern):
    found = list((ROOT / "dist").glob(pattern))
    assert len(found) == 1, f"dist/ should have one {pattern}. Run `make dist`."
    return found[0]


def unpack(pattern, folder):
    """Returns the folder that holds lib and the like."""
    file = package(pattern)
    if file.suffix == ".deb":
        subprocess.run(["dpkg", "--extract", file, folder], check=True)
        return folder / "usr"
    if file.suffix == ".gz":
        with tarfile.open(file) as content:
            content.extractall(folder, filter="data")
    else:
        with zipfile.ZipFile(file) as content:
            content.extractall(folder)
    return folder if file.suffix == ".whl" else next(folder.iterdir())


def foreign_exports(run, library):
    exported = run("nm", "--dynamic", "--defined-only", "--extern-only", "--just-symbols", library).split()
    return [name for name in exported if name.startswith("_") and "sardonyx" not in name]


@pytest.fixture(scope="module")
def oldest_system():
    """What to put before a program for it to run on glibc 2.28, with the C++ runtime of GCC 7."""
    toolchain = toolchains.manylinux()
    (glibc,) = toolchain.glob("*/sysroot/lib64")
    return [glibc / "ld-2.28.so", "--inhibit-cache", "--library-path", f"{glibc}:{toolchain / 'oldest/lib'}"]


@pytest.mark.parametrize(("version", "tags"), PYTHONS.items())
def test_a_wheel_passes_auditwheel_and_runs_with_the_stand_in(run, version, tags):
    wheel = package(f"sardonyx-*-{tags}-{MANYLINUX}.whl")
    verdict = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))["overall_tag"]
    assert verdict in [f"manylinux_2_{minor}_{platform.machine()}" for minor in range(5, 29)]

    run(building_python(version), "-m", "venv", "environment")
    run("environment/bin/pip", "install", "--no-compile", wheel, package(f"onnxruntime-*{MANYLINUX}.whl"))
    assert run("environment/bin/python", "-c", SCRIPT) == "[[7.]]\n"
    assert run("environment/bin/python", "-c", SCRIPT.replace("sardonyx", "onnxruntime")) == "[[7.]]\n"
    assert run("environment/bin/sardonyx", "ops", "model.onnx") == "ai.onnx;21;MatMul,Relu\n"


def test_the_wheel_runs_on_the_oldest_system(run, oldest_system):
    python = building_python("3.12")
    wheel = package(STABLE_WHEEL)
    # Its requirements must be as old.
    platforms = [f"--platform={tag}" for tag in (MANYLINUX, f"manylinux2014_{platform.machine()}")]
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--target=site",
        "--only-binary=:all:",
        *platforms,
        wheel,
    )
    script = f"""
import sys; sys.path.insert(0, 'site')
{SCRIPT}
try: ort.InferenceSession('missing.onnx')
except ort.Error as error: print(type(error).__name__)
print(*(name in open('/proc/self/maps').read() for name in ['libc-2.28.so', 'libstdc++.so.6.0.24']))
"""
    # Conda's Python would take the newer C++ runtime beside it.
    loader = [*oldest_system, "--inhibit-rpath", ""]
    loader[3] += f":{python.parents[1] / 'lib'}"
    assert run(*loader, python, "-I", "-S", "-c", script).split() == ["[[7.]]", "NoSuchFile", "True", "True"]


def test_the_systems_cpp_links_the_wheel_and_catches_its_errors(run, tmp_path):
    folder = unpack(STABLE_WHEEL, tmp_path / "wheel")
    assert (folder / "sardonyx/lib/libsardonyx.so").stat().st_size <= 8_000_000
    run(
        building_python("3.12"),
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--target=site",
        package(STABLE_WHEEL),
    )
    assert run_cpp_example_on_package(run, ["env", "PYTHONPATH=site", building_python("3.12")]) == "y: 7\n"
    failed = subprocess.run(
        [tmp_path / "program", "missing.onnx"], capture_output=True, text=True, check=False
    )
    assert failed.returncode == 1
    assert "missing.onnx" in failed.stderr


def test_the_library_shares_the_systems_cpp_runtime_and_exports_none_of_it(run, tmp_path):
    library = unpack(LINUX_ARCHIVE, tmp_path / "archive") / "lib/libsardonyx.so"
    imported = run("nm", "--dynamic", "--demangle", "--undefined-only", library)
    for name in (
        "__cxa_throw",
        "__cxa_get_globals",
        "__gxx_personality_v0",
        "operator new",
        "std::locale::locale",
    ):
        assert name in imported
    assert foreign_exports(run, library) == []


def test_the_sdist(run):
    run(sys.executable, "-m", "venv", "environment")
    run("environment/bin/pip", "install", package(f"sardonyx-{VERSION}.tar.gz"))
    assert run("environment/bin/python", "-c", SCRIPT) == "[[7.]]\n"


def test_the_debian_packages(run, tmp_path):
    prefix = unpack(LIBRARY_DEB, tmp_path / "root")
    assert not list(prefix.glob("lib/libonnxruntime*"))
    unpack("libsardonyx-onnxruntime_*.deb", tmp_path / "root")
    assert run("dpkg", "--field", package(LIBRARY_DEB), "Depends") == "libc6 (>= 2.28), libstdc++6 (>= 7)\n"
    assert (prefix / "lib/libonnxruntime.so.1").samefile(prefix / "lib/libsardonyx.so")
    assert run_cpp_example(run, f"-DCMAKE_PREFIX_PATH={prefix}") == "y: 7\n"


def test_the_archive_through_pkg_config(run, tmp_path):
    library = unpack(LINUX_ARCHIVE, tmp_path / "archive") / "lib"
    flags = run("pkg-config", "--cflags", "--libs", library / "pkgconfig/sardonyx.pc").split()
    run(
        "c++",
        "-std=c++20",
        ROOT / "examples/cpp/run_model.cc",
        *flags,
        f"-Wl,-rpath,{library}",
        "-o",
        "program",
    )
    assert run("./program", "model.onnx") == "y: 7\n"


@pytest.mark.parametrize("pattern", [LINUX_ARCHIVE, LIBRARY_DEB])
def test_exec_needs_no_python(run, tmp_path, program_for_onnxruntime, pattern):
    command = unpack(pattern, tmp_path / "my programs") / "bin/sardonyx"
    arguments = ["exec", "--provider", "cpu", "--", program_for_onnxruntime, "model.onnx"]
    assert run("env", "-i", "PATH=/nowhere", command, *arguments) == "Sardonyx 7 7"


def test_exec_on_the_oldest_system(run, tmp_path, compile_c, oldest_system):
    command = unpack(LINUX_ARCHIVE, tmp_path / "archive") / "bin/sardonyx"
    assert run(*oldest_system, command, "--version").split()[1] == VERSION
    loader, *_, folders = oldest_system
    compiler = next(toolchains.manylinux().glob("bin/*-gcc"))
    links = f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath,{folders}"
    program = compile_c([compiler, "-DOPENS"], links, "-ldl", "-pthread")
    assert run(command, "exec", program, "model.onnx", "/opt/app/libonnxruntime.so") == "Sardonyx 7 7"


@pytest.fixture
def musl(tmp_path):
    """The folder of the library."""
    assert shutil.which("musl-gcc"), "This needs musl's compiler and loader: apt-get install musl-tools"
    return unpack(MUSL_ARCHIVE, tmp_path / "archive") / "lib"


def test_on_musl_the_librarys_folder_wins_over_an_rpath(run, tmp_path, compile_c, musl):
    own = tmp_path / "libonnxruntime.so.1"
    (tmp_path / "own.c").write_text("void* OrtGetApiBase(void) { return 0; }")
    run("musl-gcc", "-shared", f"-Wl,-soname,{own.name}", "own.c", "-o", own)
    program = compile_c(["musl-gcc"], own, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}")
    assert "ld-musl" in run("readelf", "--program-headers", program)
    assert run("env", f"LD_LIBRARY_PATH={musl}", program, "model.onnx") == "Sardonyx 7 7"


def test_on_musl_the_library_keeps_its_cpp_runtime_to_itself(run, musl):
    assert foreign_exports(run, musl / "libsardonyx.so") == []
    assert re.findall(r"NEEDED +(.*)", run("objdump", "--private-headers", musl / "libsardonyx.so")) == [
        "libc.so"
    ]


def test_on_musl_an_error_comes_back_as_a_status(compile_c, musl):
    program = compile_c(["musl-gcc"], f"-L{musl}", "-lsardonyx", f"-Wl,-rpath,{musl}")
    failed = subprocess.run([program, "missing.onnx"], capture_output=True, text=True, check=False)
    assert failed.returncode == 1
    assert "missing.onnx" in failed.stderr


def test_on_musl_threads_get_a_larger_stack_when_the_library_is_opened(run, compile_c, musl):
    program = compile_c(["musl-gcc", "-DOPENS"])
    assert run(program, "model.onnx", musl / "libonnxruntime.so") == "Sardonyx 7 7"


def test_the_windows_archive_has_what_a_linker_needs(tmp_path):
    folder = unpack(WINDOWS_ARCHIVE, tmp_path / "archive")
    assert (folder / "include/sardonyx/sardonyx.h").exists()
    assert (folder / "bin/onnxruntime.dll").read_bytes() == (folder / "bin/sardonyx.dll").read_bytes()
    for name in ("sardonyx", "onnxruntime"):
        imports = (folder / f"lib/{name}.lib").read_bytes()
        assert f"OrtGetApiBase\0{name}.dll\0".encode() in imports


#: A phrase of each licence.
HEADERS = {
    "highway": "Apache License",
    "fmt": "Victor Zverovich",
    "fast-float": "Permission is hereby granted",
    "protozero": "Mapbox",
    "xxhash": "Yann Collet",
    "vulkan-headers": "Khronos",
}
MODULE = {"nanobind": "Wenzel Jakob", "robin-map": "Goetghebuer-Planchon", "numpy": "NumPy Developers"}
GCC = {"gcc": "GCC RUNTIME LIBRARY EXCEPTION", "glibc": "GNU LESSER GENERAL PUBLIC LICENSE"}
ZIG = {"zig": "Zig contributors", "musl": "Rich Felker"} | dict.fromkeys(
    ["libcxx", "libcxxabi", "libunwind"], "LLVM Exceptions"
)
MINGW = {"mingw-w64": "mingw-w64 project"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        *((f"sardonyx-*-{tags}-{MANYLINUX}.whl", HEADERS | GCC | MODULE) for tags in PYTHONS.values()),
        (f"onnxruntime-*-{MANYLINUX}.whl", {}),
        (LINUX_ARCHIVE, HEADERS | GCC),
        (LIBRARY_DEB, HEADERS | GCC),
        (MUSL_ARCHIVE, HEADERS | ZIG),
        ("sardonyx-*-win_amd64.whl", HEADERS | ZIG | MINGW | MODULE),
        ("onnxruntime-*-win_amd64.whl", HEADERS | ZIG | MINGW),
        (WINDOWS_ARCHIVE, HEADERS | ZIG | MINGW),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_package_has_the_licences_of_what_it_contains(tmp_path, pattern, expected):
    (folder,) = unpack(pattern, tmp_path / "package").rglob("licenses")
    texts = {file.stem: file.read_text() for file in folder.rglob("*") if file.is_file()}
    own = {texts.pop(name) for name in ("LICENSE", "sardonyx") if name in texts}
    assert own == {(ROOT / "LICENSE").read_text()}
    assert texts.keys() == expected.keys()
    for name, phrase in expected.items():
        assert phrase in texts[name]
