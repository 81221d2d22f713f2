"""Which file a command names, and whether Python will run it."""

import errno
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


def resolved(command: Sequence[str]) -> list[str]:
    """With the file that a shell would start.

    Windows itself would look beside this interpreter first, and so pass over a virtual environment's Python.
    """
    program = shutil.which(command[0]) or command[0]
    if program.lower().endswith((".bat", ".cmd")) and any(map(_SPECIAL_TO_BATCH_FILES.search, command[1:])):
        raise StartError(
            errno.EINVAL,
            'a batch file would take any of " % ! & | < > ^ in an argument for a part of its own script. '
            "Run the program that it starts",
        )
    return [program, *command[1:]]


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
