"""tile_loops.py PRESET...: reads the tiles' inner loops, as each preset's compiler writes them.

It prints the instructions for each multiply-add as a table, and fails if a loop spills a vector to the stack.
"""

import functools
import heapq
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The multiply-adds of each instruction, on whole vectors of NEON and AVX2.
_INTEGERS = {"umull2?": 8, "(u|s|us)dot": 16, "usmmla": 32, "vpdpbusd|vpmaddubsw": 32}
_FLOATS = {"fmla": 4, r"vfn?madd\d+ps": 8}


@dataclass(frozen=True)
class Tile:
    name: str
    isa: str
    source: str
    # All its functions match the first pattern. Those of the table match the second, with their rows in it.
    functions: str
    shown: str = ""
    rows: int = 0

    def multiply_adds(self, mnemonic: str) -> int:
        counts = _FLOATS if self.name.startswith("f32") else _INTEGERS
        return next((count for pattern, count in counts.items() if re.fullmatch(pattern, mnemonic)), 0)


def _bytes(name: str, isa: str, method: str, rows: int) -> Tile:
    return Tile(name, isa, "int8_tiles", rf"{method}(<\w+>)?::multiply<", "multiply<{rows}>", rows)


def _blocks(name: str, isa: str, sums: str, codes: int, rows: int) -> Tile:
    shown = rf"{{rows}}, \(\S+Codes\){codes}, {'true' if codes == 0 else 'false'}>"
    return Tile(name, isa, "int4_rounded_tiles", rf"add_part<\S+({sums})", shown, rows)


_TILES = [
    Tile("f32", "NEON", "f32_tile", "multiply_"),
    Tile("f32f16", "NEON", "half_tile", "multiply_"),
    _bytes("u8s8", "NEON", "WideningTile", 4),
    _bytes("u8s8_dot", "NEON", "DotTile", 8),
    _bytes("u8s8_i8mm", "NEON", "MatrixTile", 8),
    _blocks("s8q4_dot", "NEON", "DotSums", 0, 8),
    _blocks("s8q4_i8mm", "NEON", "PairSums|DotSums<1,", 0, 8),
    _blocks("s8q8_dot", "NEON", "DotSums", 2, 8),
    _blocks("s8q8_i8mm", "NEON", "PairSums|DotSums<1,", 1, 8),
    Tile("f32", "AVX2", "f32_tile", "multiply_"),
    Tile("f32f16", "AVX2", "half_tile", "multiply_"),
    Tile("f32 paired", "AVX2", "paired_tile", "multiply_scaled"),
    _bytes("u8s8_vnni", "AVX2", "VnniTile", 6),
    _blocks("s8q4", "AVX2", r"Sums<.*ShortProducts, \d, \S+\)[04]", 0, 5),
    _blocks("s8q4_vnni", "AVX2", "Sums<.*VnniProducts", 0, 5),
    _blocks("s8q8_vnni", "AVX2", "Sums<.*VnniProducts", 1, 5),
]

_JUMP = re.compile(r"jmp|b")
_BRANCH = re.compile(r"j[a-z]+|b\.?(eq|ne|cs|cc|hs|lo|mi|pl|hi|ls|ge|lt|gt|le)|[ct]bn?z")


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: str


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)


def _assembly(preset: str, source: str) -> str:
    database = ROOT / "build" / preset / "compile_commands.json"
    if not database.exists():
        subprocess.run(["cmake", "--preset", preset], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    entry = next(e for e in json.loads(database.read_text()) if e["file"].endswith(f"/gemm/{source}.cc"))
    # The precompiled header may not have been built.
    command = re.sub(r"(-Xclang )?-include\S* (-Xclang )?\S*cmake_pch\S*| -o \S+| -c\b", "", entry["command"])
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "tiles.s")  # Zig does not write to the standard output.
        words = [*shlex.split(command), "-DSARDONYX_WITHOUT_AVX512", "-w", "-S", "-o", str(output)]
        subprocess.run(words, cwd=entry["directory"], check=True)
        return output.read_text()


def _blocks_of(lines: Sequence[str]) -> list[Block]:
    blocks = [Block()]
    labels: dict[str, Block] = {}
    for line in lines:
        if line.endswith(":"):
            blocks.append(labels.setdefault(line[:-1], Block()))
        elif not line.startswith("."):
            mnemonic, operands = [*line.removeprefix("{vex}").split(maxsplit=1), ""][:2]
            # Apple's syntax puts the lanes' shape after the mnemonic.
            blocks[-1].instructions.append(Instruction(re.sub(r"\.\d+[a-z]$", "", mnemonic), operands))
            if _JUMP.fullmatch(mnemonic) or _BRANCH.fullmatch(mnemonic):
                blocks.append(Block())
    for block, following in zip(blocks, [*blocks[1:], Block()], strict=True):
        last = block.instructions[-1] if block.instructions else Instruction("", "")
        if not _JUMP.fullmatch(last.mnemonic) and not last.mnemonic.startswith("ret"):
            block.successors.append(following)
        if (target := last.operands.split(" ")[-1]) in labels:
            block.successors.append(labels[target])
    return blocks


def read_functions(assembly: str) -> dict[str, list[Block]]:
    bodies: dict[str, list[str]] = {"": []}
    lines = bodies[""]
    for raw in assembly.splitlines():
        line = re.sub(r"(//|;|^\s*#|\s#+ ).*", "", raw).strip()
        if symbol := re.fullmatch(r"_?(_Z\S+):", line):
            lines = bodies.setdefault(symbol[1], [])
        elif line:
            lines.append(line)
    names = subprocess.run(["c++filt"], input="\n".join(bodies), check=True, capture_output=True, text=True)
    return dict(zip(names.stdout.split("\n"), map(_blocks_of, bodies.values()), strict=True))


def shortest_loop(start: Block) -> list[Instruction]:
    """The way from a block back to it with the fewest instructions, or nothing."""
    ways = [(0, 0, start, start.instructions)]
    seen: set[Block] = set()
    while ways:
        _, _, block, way = heapq.heappop(ways)
        if start in block.successors:
            return way
        for successor in (each for each in block.successors if each not in seen):
            seen.add(successor)
            longer = way + successor.instructions
            heapq.heappush(ways, (len(longer), len(seen), successor, longer))
    return []


def spills(loop: Sequence[Instruction], function: Sequence[Block]) -> list[Instruction]:
    """Where the loop stores a vector on the stack. Loading a constant from there does no harm."""
    # Unless it has been set from the stack pointer, the frame pointer is a register like any other.
    has_frame = any(
        re.search(r"%rsp\)?, %rbp|^x29, sp", i.operands) for b in function for i in b.instructions
    )
    x86, arm = ("rsp|rbp", "sp|x29") if has_frame else ("rsp", "sp")
    store = re.compile(rf"%[xy]mm.*\(%({x86})[^)]*\)$|^st\S* .*\b[qvd]\d+\b.*\[({arm})")
    return [i for i in loop if store.search(f"{i.mnemonic} {i.operands}")]


@functools.cache
def _functions(preset: str, source: str) -> dict[str, list[Block]]:
    return read_functions(_assembly(preset, source))


def _loops(tile: Tile, function: Sequence[Block]) -> Iterator[list[Instruction]]:
    for block in function:
        if any(tile.multiply_adds(i.mnemonic) for i in block.instructions) and (loop := shortest_loop(block)):
            yield loop


def inspect(tile: Tile, preset: str, faults: list[str]) -> str:
    """The table's entry, which is empty if the tile has none, or is not of the preset's architecture."""
    if (tile.isa == "NEON") != any("N_NEON" in name for name in _functions(preset, "int8_tiles")):
        return ""
    loops = [
        (name, loop, spills(loop, function))
        for name, function in _functions(preset, tile.source).items()
        if re.search(tile.functions, name) and re.search(f"N_{tile.isa}|paired", name)
        for loop in _loops(tile, function)
    ]
    faults += (f"{preset}: {name} spills a vector" for name, _, spilled in loops if spilled)

    def least_cost(pattern: str) -> str:
        costs = [
            len(loop) / sum(tile.multiply_adds(i.mnemonic) for i in loop)
            for name, loop, _ in loops
            if re.search(pattern, name)
        ]
        if not costs:
            faults.append(
                f"{preset}: no loop of {tile.name} matches '{pattern}'. Update this tool's patterns."
            )
        return f"{min(costs, default=0):.3f}"

    figures = [least_cost(tile.shown.format(rows=rows)) for rows in (tile.rows, 1)]
    return ", ".join(figures) if tile.shown else ""


def main(presets: Sequence[str]) -> None:
    faults: list[str] = []
    print("| Set | Tile | Rows |", *(f"`{preset}` |" for preset in presets))
    print("|---" * (3 + len(presets)) + "|")
    for tile in _TILES:
        entries = [inspect(tile, preset, faults) for preset in presets]
        if any(entries):
            print(f"| {tile.isa} | `{tile.name}` | {tile.rows} |", *(f"{entry} |" for entry in entries))
    if faults:
        sys.exit("\n".join(dict.fromkeys(faults)))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
