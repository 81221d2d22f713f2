"""Command lines: their words, the file that they name, and whether Python will run it."""

import errno
import glob
import itertools
import re
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from sardonyx._native_programs import library_path
from sardonyx._system.ending import StartError

_INTERPRETER = re.compile(r"(python[\d.]*t?|py)w?(_d)?\.exe", re.IGNORECASE)
#: Options of Python that take no value, up to one that makes it ignore PYTHONPATH.
_ISOLATING_OPTION = re.compile(r"-[bBdiOPqRsSuvx]*[EI]")
_OPTION_BEFORE_A_VALUE = re.compile(r"-[a-zA-Z]*[WX]")
_LAST_OPTION = re.compile(r"-[bBdiOPqRsSuvx]*[cm]|--?$|[^-]")
_SPECIAL_TO_BATCH_FILES = re.compile(r'["%!&|<>^\r\n]')
_PLAIN_WORD = re.compile(r"[\w.:=+/\\-]+")


def quoted(word: str) -> str:
    """For cmd.exe, whose quotes a doubled one does not end, and which expands % even within them."""
    if _PLAIN_WORD.fullmatch(word):
        return word
    # A program takes backslashes before a quote for escapes.
    pieces = (re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", piece) for piece in word.split("%"))
    return "^%".join(f'"{piece}"' for piece in pieces)


def with_wildcards_expanded(words: Sequence[str]) -> list[str]:
    """Only * and ? are wildcards here: brackets are common in names."""

    def files(word: str) -> list[str]:
        return sorted(glob.glob(word.replace("[", "[[]"), recursive=True)) if set(word) & set("*?") else []  # noqa: PTH207

    return [each for word in words for each in files(word) or [word]]


def resolved(command: Sequence[str]) -> list[str]:
    """With the file that a shell would start.

    Windows itself would look beside this interpreter first, and so pass over a virtual environment's Python.
    """
    # cmd.exe, which runs batch files, would take a slash for the start of an option.
    words = [(shutil.which(command[0]) or command[0]).replace("/", "\\"), *command[1:]]
    # Windows drops the dots and spaces that end a name.
    is_batch_file = words[0].rstrip(". ").lower().endswith((".bat", ".cmd"))
    if is_batch_file and any(map(_SPECIAL_TO_BATCH_FILES.search, words)):
        raise StartError(
            errno.EINVAL,
            'a batch file would take any of " % ! & | < > ^ in its path or an argument for a part of its '
            "own script. Run the program that it starts",
        )
    return words


def why_not_switched(command: Sequence[str]) -> str | None:
    if (found := shutil.which(command[0])) is None:
        return None  # Starting it will say so.
    program = Path(found)
    if _INTERPRETER.fullmatch(program.name):
        if not _ignores_python_path(command[1:]):
            return None
        return (
            "With -I or -E, Python ignores PYTHONPATH, and so keeps ONNX Runtime. Leave that option out, or "
            "install the stand-in in its environment."
        )
    if _is_python_script(program):
        return None
    return (
        f"{program.name} is not a Python program. On Windows only the Python programs that it starts are "
        f"switched and observed, and its own code keeps ONNX Runtime. To switch that, copy "
        f"{library_path().with_name('onnxruntime.dll')} over the program's onnxruntime.dll."
    )


def _ignores_python_path(arguments: Sequence[str]) -> bool:
    for before, word in itertools.pairwise(["", *arguments]):
        if _OPTION_BEFORE_A_VALUE.fullmatch(before):
            continue
        if _ISOLATING_OPTION.match(word):
            return True
        if _LAST_OPTION.match(word):
            break
    return False


def _is_python_script(program: Path) -> bool:
    """The launchers that conda makes have their script beside them, and pip's have it zipped within."""
    if program.with_name(f"{program.stem}-script.py").is_file():
        return True
    try:
        with zipfile.ZipFile(program) as archive:
            return "__main__.py" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False
