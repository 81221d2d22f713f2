"""wine_setup.py prefix|python: installs that part in the cache if it is missing, and prints its folder.

tools/wine calls this, so running a Windows program needs no step before it.
"""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from toolchains import zig
from zoo.cache import ZooError, cached_folder
from zoo.conda import create_environment
from zoo.process import run_step

PYTHON_VERSION = "3.12"  # The oldest with the stable ABI that the wheel uses.

# pip reads markers for the system that it runs on, so what only Windows needs is named: colorama and tzdata.
_REQUIREMENTS = (
    *("colorama", "duckdb", "huggingface_hub", "hypothesis", "magika", "ml_dtypes", "numpy", "onnx"),
    *("onnxruntime", "pandas", "pefile", "pillow", "pip", "pyarrow", "pytest", "pytest-xdist", "rich"),
    *("typer", "tzdata"),
)
# Microsoft's own C and C++ runtimes, in place of Wine's. tools/wine has them preferred.
_RUNTIMES = ("ucrtbase.dll", "msvcp140*.dll", "vcruntime140*.dll")
# All that is written in Rust imports this function, such as Typer's pydantic, and Wine 8 lacks its library.
_RANDOM_BYTES = """
unsigned char SystemFunction036(void* bytes, unsigned long count);
__declspec(dllexport) int ProcessPrng(void* bytes, unsigned long long count) {
  return SystemFunction036(bytes, count);
}
"""
_DEBIAN_PACKAGES = {"wine": ("wine", "wine64"), "ip": ("iproute2",), "Xvfb": ("xvfb",)}


def _install_programs() -> None:
    missing = [name for tool, names in _DEBIAN_PACKAGES.items() if not shutil.which(tool) for name in names]
    if not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise ZooError(f"This needs Wine, Xvfb and the ip command: apt-get install {' '.join(missing)}")
    run_step("Updating the list of packages", ["apt-get", "update"])
    install = ["apt-get", "install", "--yes", "--no-install-recommends", *missing]
    run_step(f"Installing {', '.join(missing)}", install, {"DEBIAN_FRONTEND": "noninteractive"})


def _install_packages(python: Path, requirements: Sequence[str]) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--only-binary=:all:"]
    target = ["--platform=win_amd64", f"--python-version={PYTHON_VERSION}"]
    command = [*pip, *target, f"--target={python}/Lib/site-packages", *requirements]
    run_step("Installing packages for Windows", command, {"PYTHONPATH": ""})


def cpython() -> Path:
    """conda-forge's CPython for Windows, and NumPy, with their headers."""
    package = f"python={PYTHON_VERSION}"

    def install(folder: Path) -> None:
        create_environment(folder, ["--platform=win-64", package], "Python for Windows")
        # Without conda's activation, Python finds libraries only beside itself.
        for library in folder.glob("Library/bin/*.dll"):
            library.replace(folder / library.name)
        # Wine has its own forwarders, and its WMI hangs the `platform` module.
        for unusable in [*folder.glob("api-ms-*.dll"), folder / "DLLs/_wmi.pyd"]:
            unusable.unlink()
        shutil.rmtree(folder / "lib", ignore_errors=True)  # Laid out for Linux, and it would hide `Lib`.
        _install_packages(folder, ["numpy"])

    return cached_folder("windows-cpython", [package, "numpy"], install)


def python() -> Path:
    """That Python with ONNX Runtime and what the tests need."""

    def install(folder: Path) -> None:
        shutil.copytree(
            cpython(), folder, ignore=shutil.ignore_patterns(".complete", "*.pdb", "site-packages")
        )
        _install_packages(folder, _REQUIREMENTS)

    return cached_folder("windows-python", [PYTHON_VERSION, *_REQUIREMENTS], install)


def prefix() -> Path:
    """A Wine prefix that says it is Windows 10. Programs run in copies of it."""
    _install_programs()

    def install(folder: Path) -> None:
        loopback_only = Path(__file__).with_name("loopback-only")
        steps = "wine wineboot --init && wine winecfg -v win10 && wineserver --wait"
        variables = {"WINEPREFIX": str(folder), "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe="}
        run_step("Setting up Wine", [loopback_only, "sh", "-c", steps], {**variables, "DISPLAY": ""})
        system = folder / "drive_c/windows/system32"
        for pattern in _RUNTIMES:
            for library in cpython().glob(pattern):
                (system / library.name).unlink(missing_ok=True)
                shutil.copy(library, system)
        if not (library := system / "bcryptprimitives.dll").exists():
            (source := folder / "random_bytes.c").write_text(_RANDOM_BYTES)
            options = ["--target=x86_64-windows-gnu", "-O3", "-g0", "-shared", "-ladvapi32"]
            run_step(f"Building {library.name}", [zig() / "clang", source, *options, "-o", library])

    return cached_folder("wine", [*_RUNTIMES, _RANDOM_BYTES], install)


_PARTS: dict[str, Callable[[], Path]] = {"prefix": prefix, "python": python}

if __name__ == "__main__":
    try:
        print(_PARTS[sys.argv[1]]())
    except ZooError as error:
        sys.exit(str(error))
