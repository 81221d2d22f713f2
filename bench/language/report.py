"""Markdown that is printed, and saved again, as each row arrives."""

from collections.abc import Sequence
from pathlib import Path

from sardonyx._cli.output_files import replacing


class Report:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._text = ""

    def paragraph(self, text: str) -> None:
        self._add(f"\n{text}" if self._text else text)

    def table(self, caption: str, headers: Sequence[str]) -> None:
        """A header that starts with ">" aligns its column to the right."""
        self.paragraph(f"{caption}\n")
        self.row([header.removeprefix(">") for header in headers])
        self._add(f"|{'|'.join('--:' if header.startswith('>') else '---' for header in headers)}|")

    def row(self, cells: Sequence[object]) -> None:
        self._add(f"| {' | '.join(map(str, cells))} |")

    def _add(self, line: str) -> None:
        print(line, flush=True)
        self._text += f"{line}\n"
        if self._file:
            with replacing(self._file) as file:
                file.write(self._text.encode())
