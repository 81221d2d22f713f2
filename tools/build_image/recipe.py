"""What an image is made from, and the tag that stands for it.

The engine builds from a copy that holds exactly what was hashed. Engines read ignore files differently, and
this way none of them can put something into an image that its tag does not cover.
"""

import hashlib
import json
import platform
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import ImageError

TAG = re.compile(r"inputs-[0-9a-f]{40}")
#: Engines pass these on without an ARG, and keep them out of the image's history.
PROXY_ARGUMENT = re.compile(r"(http|https|ftp|all|no)_proxy", re.IGNORECASE)

_IGNORE_FILES = (".containerignore", ".dockerignore")
_GLOB_TOKEN = re.compile(r"\*\*/?|\[(?:\\.|[^\]\\])+\]|\\.|.")
_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Recipe:
    containerfile: Path
    context: Path
    #: Those that the Containerfile declares.
    arguments: dict[str, str]
    tag: str


def snapshot(context: Path, containerfile: Path | None, arguments: Mapping[str, str], into: Path) -> Recipe:
    """Copies the inputs of a build into an empty folder, and hashes the copy."""
    if not context.is_dir():
        raise ImageError(f"The context {context} is not a folder.")
    containerfile = containerfile or _first_file(context / "Containerfile", context / "Dockerfile")
    if containerfile is None:
        raise ImageError(f"{context} has no Containerfile or Dockerfile. Name one with --file.")
    instructions = containerfile.read_bytes()
    (into / "Containerfile").write_bytes(instructions)
    (into / "context").mkdir()
    rules = _ignore_rules(context, containerfile)
    files = dict(_copy_folder(context, into / "context", "", rules))

    declared = _declared_arguments(instructions.decode("utf-8-sig", "replace"))
    used = {name: value for name, value in arguments.items() if name in declared}
    inputs = [platform.machine(), hashlib.sha256(instructions).hexdigest(), files, used]
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    return Recipe(into / "Containerfile", into / "context", used, f"inputs-{digest[:40]}")


def _first_file(*paths: Path) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


def _declared_arguments(instructions: str) -> set[str]:
    """May find a name too many, as in a quoted default, which costs a build but never gives a wrong image."""
    code = "\n".join(line for line in map(str.strip, instructions.split("\n")) if line[:1] not in ("", "#"))
    statements = re.findall(r"^ARG\b((?:.*[\\`]\n)*.*)", code, re.IGNORECASE | re.MULTILINE)
    return {word.partition("=")[0] for words in statements for word in re.sub(r"[\\`]\n", " ", words).split()}


def _ignore_rules(context: Path, containerfile: Path) -> list[tuple[re.Pattern[str], bool]]:
    """Patterns, each with whether it keeps what it matches. The last that matches decides."""
    beside = [containerfile.with_name(containerfile.name + name) for name in _IGNORE_FILES]
    file = _first_file(*beside, *(context / name for name in _IGNORE_FILES))
    lines = file.read_text("utf-8-sig", "surrogateescape").split("\n") if file else []
    rules = []
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith("#"):
            glob = posixpath.normpath(line.strip().removeprefix("!").strip()).lstrip("/")
            try:
                expression = "".join(map(_translate, _GLOB_TOKEN.findall(glob)))
                rules.append((re.compile(f"{expression}(/.*)?", re.DOTALL), line.strip().startswith("!")))
            except re.error as error:
                raise ImageError(f"{file}:{number}: '{line}' is not a valid pattern: {error.msg}.") from None
    return rules


def _translate(token: str) -> str:
    if token in ("[", "\\"):
        raise re.error(f"nothing completes its {token}")
    return _WILDCARDS.get(token) or (token if token.startswith("[") else re.escape(token[-1]))


def _copy_folder(
    source: Path, target: Path, prefix: str, rules: list[tuple[re.Pattern[str], bool]]
) -> Iterator[tuple[str, str]]:
    """Yields each copied path and a description of it. Modes become git's, which no umask changes."""
    for entry in source.iterdir():
        name, copy = prefix + entry.name, target / entry.name
        kept = next((keeps for pattern, keeps in reversed(rules) if pattern.fullmatch(name)), True)
        kept = kept and name not in _IGNORE_FILES
        if entry.is_dir() and not entry.is_symlink():
            if kept or any(keeps for _, keeps in rules):
                copy.mkdir()
                copy.chmod(0o755)
                content = list(_copy_folder(entry, copy, f"{name}/", rules))
                if kept or content:
                    yield from [(name, "folder"), *content]
                else:
                    copy.rmdir()
        elif kept:
            yield name, _copy_file(entry, copy)


def _copy_file(source: Path, target: Path) -> str:
    if source.is_symlink():
        target.symlink_to(source.readlink())
        return f"link {target.readlink()}"
    if not source.is_file():
        raise ImageError(f"{source} is not a file, a folder or a link. Add it to .containerignore.")
    mode = 0o755 if source.stat().st_mode & 0o100 else 0o644
    shutil.copyfile(source, target)
    target.chmod(mode)
    digest = hashlib.sha256()
    with target.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return f"file {mode:o} {digest.hexdigest()}"
