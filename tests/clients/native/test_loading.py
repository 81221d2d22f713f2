"""However a native program finds ONNX Runtime, it gets Sardonyx. A mock stands for Microsoft's library."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import sardonyx
from sardonyx._system.programs import redirecting_variables

BUILD = Path(__file__).parents[3] / "build/dev"

BASE = "typedef struct { void** (*api)(unsigned); const char* (*version)(void); } Base;\n"
MOCK = (
    BASE
    + """
static const char* version(void) { return "mock"; }
const Base* OrtGetApiBase(void) { static const Base base = {0, version}; return &base; }
"""
)
LINKED = (
    BASE
    + """
#include <stdio.h>
const Base* OrtGetApiBase(void);
int main(void) { return printf("%s", OrtGetApiBase()->version()) < 0; }
"""
)
# Slots 3 and 92 are CreateEnv and ReleaseEnv.
OPENING = (
    BASE
    + """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
static void **api, *environment;
static void release(void) { if (environment) ((void (*)(void*))api[92])(environment); }
int main(int count, char** arguments) {
  atexit(release);
  void* library = dlopen(arguments[1], RTLD_NOW);
  const Base* base = ((const Base* (*)(void))dlsym(library, "OrtGetApiBase"))();
  printf("%s", base->version());
  if (base->api) ((void* (*)(int, const char*, void**))(api = base->api(17))[3])(2, "", &environment);
  return dlclose(library);
}
"""
)
OURS = "1.32.0"


def compile_c(output, source, *flags):
    subprocess.run(["cc", "-xc", "-", "-xnone", "-o", output, *flags], input=source, text=True, check=True)
    return output


def library(path, source, *flags):
    return compile_c(path, source, "-shared", "-fPIC", f"-Wl,-soname,{path.name}", *flags)


def mock(folder, name, tag="VERS_1.28.2"):
    (folder / "tags").write_text(f"{tag} {{ global: OrtGetApiBase; }};")
    return library(folder / name, MOCK, f"-Wl,--version-script={folder}/tags")


def printed(*command, **variables):
    done = subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def redirected(*command):
    return printed(*command, **redirecting_variables(os.environ))


def by_rpath(folder):
    """The old kind of path, which comes before LD_LIBRARY_PATH."""
    return f"-Wl,--disable-new-dtags,-rpath,{folder}"


@pytest.mark.parametrize(
    "name",
    [
        "libonnxruntime.so",
        "libonnxruntime.so.1",
        "libonnxruntime.so.1.16.3",
        "libonnxruntime-0a1b2c3d.so.1.22.0",
    ],
)
def test_a_dependency_is_redirected(tmp_path, name):
    program = compile_c(tmp_path / "program", LINKED, mock(tmp_path, name), by_rpath(tmp_path))
    assert (printed(program), redirected(program)) == ("mock", OURS)


def test_libraries_may_each_use_another_name(tmp_path):
    names = [
        "libonnxruntime.so.1",
        "libonnxruntime.so",
        "libonnxruntime.so.1.16.3",
        "libonnxruntime.so.1.17.0",
    ]
    users = [
        library(tmp_path / f"libuser{i}.so", LINKED, mock(tmp_path, name), by_rpath(tmp_path))
        for i, name in enumerate(names)
    ]
    program = compile_c(tmp_path / "program", "", "-Wl,--no-as-needed", *users, by_rpath(tmp_path))
    assert (printed(program), redirected(program)) == ("mock", OURS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("libonnxruntime.so.1.31.1", OURS),
        ("onnxruntime.so", OURS),
        ("libonnxruntime_providers_cuda.so", "mock"),
    ],
)
def test_dlopen_is_redirected_and_the_environment_outlives_dlclose_and_main(tmp_path, name, expected):
    program = compile_c(tmp_path / "program", OPENING, "-ldl")
    assert redirected(program, mock(tmp_path, name)) == expected


@pytest.mark.parametrize(
    "folder", [BUILD, Path(sardonyx.get_library_path()).parent], ids=["build", "package"]
)
@pytest.mark.parametrize(
    ("name", "tag"), [("libonnxruntime.so", "VERS_1.14.1"), ("libonnxruntime.so.1", "VERS_1.32.0")]
)
def test_the_library_path_finds_it_under_any_version_tag(tmp_path, folder, name, tag):
    program = compile_c(tmp_path / "program", LINKED, mock(tmp_path, name, tag))
    assert printed(program, LD_LIBRARY_PATH=str(folder)) == OURS


def test_a_program_links_with_the_packages_folder(tmp_path):
    folder = Path(sardonyx.get_library_path()).parent
    append = "OrtSessionOptionsAppendExecutionProvider_CPU"
    source = f"{LINKED} void* {append}(); void* used = {append};"
    program = compile_c(tmp_path / "program", source, f"-L{folder}", "-lonnxruntime", by_rpath(folder))
    assert printed(program) == OURS
    assert [file.name for file in folder.iterdir() if file.stat().st_size > 2_000_000] == ["libsardonyx.so"]


def test_it_is_installed_under_onnx_runtimes_names(tmp_path):
    printed("cmake", "--install", BUILD, "--prefix", tmp_path)
    (ours,) = tmp_path.glob("lib*/libsardonyx.so")
    assert {ours.with_name(f"libonnxruntime.so{end}").resolve() for end in ("", ".1")} == {ours.resolve()}


def test_libraries_with_much_thread_storage_still_load(tmp_path):
    source = "__thread char storage[6000]; int main(void) { return storage[1]; }"
    needy = library(tmp_path / "libneedy.so", source, "-ftls-model=initial-exec")
    assert redirected(compile_c(tmp_path / "program", "", needy, by_rpath(tmp_path))) == ""


def test_microsofts_python_module_is_refused():
    script = "try: import onnxruntime\nexcept ImportError as error: print(error)"
    assert "sardonyx exec refused" in redirected(sys.executable, "-I", "-Wignore", "-c", script)


def test_redirecting_twice_changes_nothing_and_keeps_the_users_settings():
    once = redirecting_variables({"LD_AUDIT": "mine.so", "GLIBC_TUNABLES": "glibc.malloc.check=1"})
    assert redirecting_variables(once) == once
    assert once["LD_AUDIT"].endswith(":mine.so")
    assert once["GLIBC_TUNABLES"].endswith(":glibc.malloc.check=1")


def test_onnx_runtime_passes_the_tests_of_the_c_abi(onnxruntime_library):
    """So what those tests expect is ONNX Runtime's behaviour. Only ours passes the other suites."""

    def status_of(tests):
        variables = {**os.environ, "LD_PRELOAD": str(onnxruntime_library), "ORT_DISABLE_TELEMETRY": "1"}
        command = [BUILD / "tests/cpp/c_api/c_api_test", "--gtest_brief=1", f"--gtest_filter={tests}"]
        return subprocess.run(command, env=variables, check=False).returncode

    assert status_of("-Sardonyx*") == 0
    assert status_of("SardonyxSessions.RefuseWhatIsNotImplementedByName") == 1
