"""The output folder. Workers write drafts; only the driver turns them into the result."""

import contextlib
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from pyarrow.fs import FileType

from sardonyx.batch._source import Location, Piece
from sardonyx.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

_ATTEMPTS = 4
_COMPLETE = "_SUCCESS"
_DRAFTS = "_sardonyx-drafts-"
_OWN_FILE = re.compile(rf"(.*/)?part-\d{{5,}}\.parquet|{_COMPLETE}")


class Destination:
    def __init__(self, folder: Location, source: Location, overwrite: bool) -> None:
        """Checks that the folder may be written, and changes nothing yet."""
        self._folder, self._overwrite = folder, overwrite
        self._is_midway = False
        paths = PurePosixPath(folder.path), PurePosixPath(source.path)
        if folder.filesystem.equals(source.filesystem) and any(
            map(PurePosixPath.is_relative_to, paths, paths[::-1])
        ):
            raise InvalidArgument(
                f"{folder.name} and {source.name} lie one within the other. Write elsewhere."
            )
        self._earlier_result()
        # A folder that exists may be a mount point, and only what is inside it may be shared or writable.
        self._is_renamed = folder.filesystem.type_name == "local" and folder.kind() == FileType.NotFound
        name = _DRAFTS + os.urandom(6).hex()
        beside = posixpath.join(posixpath.dirname(folder.path), name)
        self.drafts = Location(folder.filesystem, beside, beside) if self._is_renamed else folder / name

    def __enter__(self) -> None:
        self.drafts.filesystem.create_dir(self.drafts.path)

    def __exit__(self, *_: object) -> None:
        if self._is_midway:
            return  # The drafts folder holds parts of the earlier result, which could not be put back.
        with contextlib.suppress(OSError):
            self.drafts.filesystem.delete_dir(self.drafts.path)

    def publish(self, pieces: Sequence[Piece], drafts: Mapping[int, str]) -> None:
        """Takes one draft of each piece. Those of workers that died are left behind."""
        result = self.drafts / "result" if self._is_renamed else self._folder
        earlier = self._earlier_result()
        digits = max(5, len(str(len(pieces))))
        moves = [(self._folder / name, self.drafts / f"earlier.{at}") for at, name in enumerate(earlier)]
        for piece in pieces:
            part = result / piece.file.folder / f"part-{piece.number:0{digits}}.parquet"
            moves.append((self.drafts / drafts[piece.number], part))
        moves.append((self.drafts / _COMPLETE, result / _COMPLETE))
        _touch(self.drafts / _COMPLETE)
        for folder in {"", *(piece.file.folder for piece in pieces)}:
            result.filesystem.create_dir((result / folder).path.rstrip("/"))
        self._move_all_or_none(moves)
        if self._is_renamed:
            Path(result.path).rename(self._folder.path)

    def _move_all_or_none(self, moves: Sequence[tuple[Location, Location]]) -> None:
        filesystem, begun = self._folder.filesystem, []
        self._is_midway = True
        try:
            for source, target in moves:
                begun.append((source, target))
                filesystem.move(source.path, target.path)
        except BaseException:
            for source, target in reversed(begun):
                if target.kind() == FileType.File:
                    filesystem.move(target.path, source.path)
            self._is_midway = False
            raise
        self._is_midway = False

    def _earlier_result(self) -> list[str]:
        """The files to replace, starting with the one that says that they are complete."""
        folder = self._folder
        if folder.kind() == FileType.File:
            raise InvalidArgument(f"{folder.name} is a file, but the output is a folder. Name another.")
        files = folder.files() if folder.kind() == FileType.Directory else []
        files = [name for name in files if not name.startswith(_DRAFTS)]
        if foreign := next((name for name in files if not _OWN_FILE.fullmatch(name)), None):
            raise InvalidArgument(f"{folder.name} holds other files, such as {foreign}. Name a new folder.")
        if files and not self._overwrite:
            raise InvalidArgument(f"{folder.name} holds an earlier result. Add --overwrite to replace it.")
        return sorted(files, key=lambda name: name != _COMPLETE)


def new_draft(drafts: Location, piece: Piece) -> str:
    """Names a file for one attempt. Ray would hand out a piece that kills its worker for ever."""
    if drafts.kind() != FileType.Directory:
        raise InvalidArgument(
            f"A worker cannot see {drafts.path}. On a cluster, the input and the output must be on storage "
            "that every node has at the same path."
        )
    for name in (f"{piece.number}.{attempt}" for attempt in range(_ATTEMPTS)):
        if (drafts / name).kind() == FileType.NotFound:
            _touch(drafts / name)
            return name
    raise Fail(
        f"{_ATTEMPTS} workers died on rows {piece.start} to {piece.stop - 1} of {piece.file.location.name}. "
        "If they ran out of memory, lower --batch-size or --workers."
    )


def _touch(file: Location) -> None:
    file.filesystem.open_output_stream(file.path).close()
