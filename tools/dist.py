"""Builds the packages of docs/users/install.md, and replaces dist/ with them once all are whole."""

import argparse
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from zoo.cache import ZooError, cached_folder
from zoo.conda import create_environment
from zoo.process import run_step

ROOT = Path(__file__).resolve().parents[1]
MANYLINUX = f"manylinux_2_28_{platform.machine()}"
#: Each Python that gets a module, with its wheel's tags. The stable ABI serves all later ones.
PYTHONS = {"3.10": "cp310-cp310", "3.11": "cp311-cp311", "3.12": "cp312-abi3"}


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    if subprocess.run(command, cwd=cwd, check=False).returncode != 0:
        raise ZooError(f"This failed: {shlex.join(map(str, command))}")


def building_python(version: str) -> Path:
    """An interpreter with its headers and the build's requirements, at a path that ccache sees again."""
    from build import ProjectBuilder

    requirements = ["build", *sorted(ProjectBuilder(ROOT).build_system_requires)]

    def install(folder: Path) -> None:
        create_environment(folder, [f"python={version}", "pip"], f"Python {version}")
        pip = ["-I", "-m", "pip", "install", *requirements]
        run_step("Installing the build's requirements", [folder / "bin/python", *pip])

    return cached_folder("dist-python", [version, *requirements], install) / "bin/python"


def unconfigured(preset: str) -> Path:
    """The preset's build folder, without its settings but with its objects, which all its packages share."""
    folder = ROOT / "build" / preset
    for name in ("CMakeCache.txt", ".skbuild-info.json"):
        (folder / name).unlink(missing_ok=True)
    return folder


def build_wheel(python: Path, project: Path, output: Path, settings: dict[str, str]) -> None:
    options = [f"--config-setting={name}={value}" for name, value in settings.items()]
    run(python, "-I", "-m", "build", "--wheel", "--no-isolation", *options, "--outdir", output, project)


def audit(wheel: Path) -> None:
    """Holds the wheel to its tag."""
    command = [sys.executable, "-m", "auditwheel", "show", str(wheel)]
    verdict = json.loads(subprocess.check_output([*command, "--json"]))["overall_tag"]
    if not verdict.startswith("manylinux_2_") or int(verdict.split("_")[2]) > int(MANYLINUX.split("_")[2]):
        run(*command)
        raise ZooError(f"{wheel.name} does not meet {MANYLINUX}. auditwheel says why, above.")


def build_archives(preset: str, output: Path) -> None:
    folder = unconfigured(preset)
    run("cmake", "--preset", preset)
    run("cmake", "--build", folder)
    with tempfile.TemporaryDirectory(dir=folder) as packed:
        run("cpack", "-B", packed, cwd=folder)
        for file in Path(packed).glob("*sardonyx*"):
            shutil.move(file, output)


def sources(output: Path) -> None:
    run(sys.executable, "-I", "-m", "build", "--sdist", "--no-isolation", "--outdir", output, ROOT)


def linux(output: Path) -> None:
    for version, tags in PYTHONS.items():
        python = building_python(version)
        settings = {
            "build-dir": str(unconfigured("manylinux")),
            "cmake.args": "--preset=manylinux",
            "wheel.tags": f"{tags}-{MANYLINUX}",
        }
        build_wheel(python, ROOT, output, settings)
        audit(next(output.glob(f"sardonyx-*-{tags}-{MANYLINUX}.whl")))
    # auditwheel cannot judge this one, whose only binary is empty and needs the library of another wheel.
    settings = {
        "cmake.args": f"--toolchain={ROOT / 'cmake/toolchains/manylinux.cmake'}",
        "wheel.tags": f"py3-none-{MANYLINUX}",
    }
    build_wheel(python, ROOT / "stand-in", output, settings)
    build_archives("manylinux", output)


def musl(output: Path) -> None:
    build_archives("musl", output)


def windows(output: Path) -> None:
    unconfigured("windows")
    run(sys.executable, ROOT / "tools/windows_wheel.py", output)
    build_archives("windows", output)


PARTS: dict[str, Callable[[Path], None]] = {part.__name__: part for part in (sources, linux, musl, windows)}


def use_ccache() -> None:
    """With it, a clone in another folder compiles only what has changed."""
    if shutil.which("ccache"):
        os.environ["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
        os.environ["CCACHE_BASEDIR"] = str(ROOT)
        os.environ["CCACHE_NOHASHDIR"] = "1"
        os.environ["CCACHE_SLOPPINESS"] = "pch_defines,time_macros"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"there is no part '{unknown[0]}'; choose from {', '.join(PARTS)}")

    use_ccache()
    # The toolchains decide these. An active conda environment sets them to link with its own libraries.
    for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS"):
        os.environ.pop(name, None)
    dist = ROOT / "dist"
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="dist-", dir=ROOT / "build") as scratch:
        draft = Path(scratch) / "new"
        draft.mkdir()
        for part in dict.fromkeys(parts):
            PARTS[part](draft)
        if dist.exists():
            dist.rename(draft.with_name("old"))
        draft.rename(dist)
    for file in sorted(dist.iterdir()):
        print(f"{file.stat().st_size:>12,}  {file.relative_to(ROOT)}")


if __name__ == "__main__":
    try:
        main()
    except (ZooError, subprocess.CalledProcessError) as error:
        sys.exit(f"{error}\ndist/ is as it was.")
