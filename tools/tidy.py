"""Runs clang-tidy on every C++ source of the repository, as the build for its system compiles it.

A source that has passed is not checked again until it, a header, its flags or the checks change.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from other_systems import clang_command, system_of

# Clang cannot read GCC's precompiled header.
PRECOMPILED_HEADER = re.compile(r" (-Winvalid-pch|-fpch-preprocess|-include \S*cmake_pch\S*)")
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sardonyx" / "tidy"


def tracked_sources() -> list[str]:
    return subprocess.check_output(["git", "ls-files", "*.cc"], text=True).splitlines()


def precompile(tidy: str, command: str, output: Path) -> bool:
    """Makes Clang's own version of the build's precompiled header, which saves a quarter of the time."""
    clang = shutil.which(tidy.replace("clang-tidy", "clang++"))
    if clang is None:
        return False
    words = [word for word in shlex.split(command)[1:] if word != "-fpch-preprocess"]
    words[words.index("-o") + 1] = str(output)
    # As -include, Clang would pick up GCC's version beside the header.
    header = words.pop(words.index("-include") + 1)
    words[-1] = header
    words.remove("-include")
    return subprocess.run([clang, "-w", "-fpch-instantiate-templates", *words], check=False).returncode == 0


def commands_for(tidy: str, build: Path, sources: list[str]) -> list[dict[str, str]]:
    """The build's own, and one for each source that is for another system."""
    commands: list[dict[str, str]] = json.loads((build / "compile_commands.json").read_text())
    known = {entry["file"] for entry in commands}
    for source in sources:
        file = Path(source).absolute()
        system = system_of(file.relative_to(Path.cwd()))
        if system is not None and str(file) not in known:
            command = clang_command(file, system, tidy.replace("clang-tidy", "clang++"), build)
            commands.append({"directory": str(Path.cwd()), "file": str(file), "command": command})
    return commands


def write_commands(tidy: str, commands: list[dict[str, str]], folder: Path) -> dict[Path, str]:
    """Writes the compilation database for clang-tidy, and returns each source's command."""
    header = folder / "standard.pch"
    has_header = any(
        precompile(tidy, entry["command"], header) for entry in commands if "cmake_pch" in entry["file"]
    )
    plain = {}
    for entry in commands:
        entry["command"] = entry["command"].replace(" -fno-gnu-unique", "")  # Clang refuses it.
        uses_header = "cmake_pch" in entry["command"]
        entry["command"] = PRECOMPILED_HEADER.sub("", entry["command"])
        plain[Path(entry["file"])] = entry["command"]
        if has_header and uses_header:
            entry["command"] += f" -include-pch {shlex.quote(str(header))}"
    (folder / "compile_commands.json").write_text(json.dumps(commands))
    return plain


def files_read(tidy: str, commands: dict[Path, str], folder: Path) -> dict[Path, list[Path]]:
    """Each source with itself and its headers. A source that cannot be scanned is left out."""
    scanner = shutil.which(tidy.replace("clang-tidy", "clang-scan-deps"))
    if scanner is None:
        return {}
    entries = [
        {"directory": str(folder), "file": str(file), "command": line} for file, line in commands.items()
    ]
    database = folder / "scan.json"
    database.write_text(json.dumps(entries))
    scan = subprocess.run(
        [scanner, "-compilation-database", database], capture_output=True, text=True, check=False
    )
    rules = [shlex.split(rule)[1:] for rule in scan.stdout.replace("\\\n", "").splitlines()]
    return {Path(files[0]): [Path(file) for file in files] for files in rules}


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def receipt_for(tidy: str, command: str, files: list[Path]) -> Path:
    """The file that stands for a pass of exactly this input, in whichever clone."""
    parts = [tidy, command.replace(str(Path.cwd()), ""), *map(digest_of, [Path(".clang-tidy"), *files])]
    return PASSED / hashlib.sha256("\n".join(parts).encode()).hexdigest()


def passes(tidy: str, database: str, source: str, receipt: Path | None) -> bool:
    if receipt is not None and receipt.exists():
        return True
    arguments = [tidy, "-p", database, "--quiet", "--extra-arg=-Wno-unknown-warning-option", source]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    elif receipt is not None:
        PASSED.mkdir(parents=True, exist_ok=True)
        receipt.touch()
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tidy", help="the clang-tidy program")
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("sources", nargs="*", help="all that git tracks, by default")
    options = parser.parse_args()
    sources = options.sources or tracked_sources()
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        entries = commands_for(options.tidy, options.build, sources)
        commands = write_commands(options.tidy, entries, Path(database))
        receipts = {
            source: receipt_for(options.tidy, commands[source], files)
            for source, files in files_read(options.tidy, commands, Path(database)).items()
        }
        verdicts = pool.map(
            lambda source: passes(options.tidy, database, source, receipts.get(Path(source).absolute())),
            sources,
        )
        failures = sum(not ok for ok in verdicts)
    print(f"clang-tidy: {len(sources)} files checked, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
