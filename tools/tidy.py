"""Runs clang-tidy on every C++ source of the repository, as the build compiles it."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Clang cannot read GCC's precompiled header. Doing without it also shows each file's missing includes.
PRECOMPILED_HEADER = re.compile(r" (-Winvalid-pch|-fpch-preprocess|-include \S*cmake_pch\S*)")


def tracked_sources() -> list[str]:
    return subprocess.check_output(["git", "ls-files", "*.cc"], text=True).splitlines()


def write_commands(build: Path, folder: Path) -> None:
    commands = json.loads((build / "compile_commands.json").read_text())
    for entry in commands:
        entry["command"] = PRECOMPILED_HEADER.sub("", entry["command"])
    (folder / "compile_commands.json").write_text(json.dumps(commands))


def passes(tidy: str, commands: str, source: str) -> bool:
    arguments = [tidy, "-p", commands, "--quiet", "--extra-arg=-Wno-unknown-warning-option", source]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tidy", help="the clang-tidy program")
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("sources", nargs="*", help="all that git tracks, by default")
    options = parser.parse_args()
    sources = options.sources or tracked_sources()
    with tempfile.TemporaryDirectory() as commands, ThreadPoolExecutor(os.cpu_count()) as pool:
        write_commands(options.build, Path(commands))
        failures = sum(
            not ok for ok in pool.map(lambda source: passes(options.tidy, commands, source), sources)
        )
    print(f"clang-tidy: {len(sources)} files checked, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
