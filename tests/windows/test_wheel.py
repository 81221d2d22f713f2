"""What the wheels hold, and that the tests run on them."""

import re
import sysconfig
import zipfile
from pathlib import Path

import pefile

import sardonyx

#: Windows 10 and Python bring all of these but the last.
LIBRARIES = re.compile(
    r"(kernel32|ntdll|advapi32|shell32|ole32|api-ms-win-[\w-]+|python3|sardonyx)\.dll", re.IGNORECASE
)


def test_the_package_under_test_is_the_installed_one():
    assert Path(sardonyx.__file__).parents[1] == Path(sysconfig.get_path("platlib"))
    assert " " in sardonyx.__file__
    assert not sardonyx.__file__.isascii()


def test_no_binary_needs_a_redistributable_or_one_version_of_python(wheels):
    with zipfile.ZipFile(wheels["sardonyx"]) as wheel:
        binaries = {
            name: wheel.read(name) for name in wheel.namelist() if re.search(r"\.(dll|pyd|so)$", name)
        }
    names = ("_native.pyd", "sardonyx.dll", "onnxruntime.dll", "lib/journal.dll")
    assert binaries.keys() == {f"sardonyx/{name}" for name in names}
    for content in binaries.values():
        imports = [entry.dll.decode() for entry in pefile.PE(data=content).DIRECTORY_ENTRY_IMPORT]
        assert [name for name in imports if not LIBRARIES.fullmatch(name)] == []


def test_the_stand_in_switches_an_environment(run, python_with_stand_in):
    script = """
import ctypes, importlib.util, pathlib
# As onnxruntime-genai does, before anything has been imported.
package = pathlib.Path(importlib.util.find_spec("onnxruntime").origin).parent
library = ctypes.CDLL(str(package / "capi/onnxruntime.dll"))
import onnxruntime
print(onnxruntime.get_build_info().split()[0], b"Sardonyx" in pathlib.Path(library._name).read_bytes())
"""
    assert run(python_with_stand_in, "-I", "-c", script).stdout.split() == ["Sardonyx", "True"]
