"""The sources include only what the table of folders in docs/architecture.md allows."""

import re

from reduction.sources import SOURCES, read_sources

LIBRARIES = {"hwy": "Highway", "protozero": "protozero", "fmt": "fmt"}


def read_table():
    text = (SOURCES.parent / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `src/([\w/]+)/` \|.*\| (.*) \|$", text, re.MULTILINE)
    return {folder: named.split(", ") for folder, named in rows}


def reach(table, name):
    return {name}.union(*(reach(table, each) for each in table.get(name, ())))


def test_includes_point_down_the_table():
    table = read_table()
    strays = []
    for path in read_sources():
        folder = max((each for each in table if path.startswith(f"{each}/")), key=len)
        text = (SOURCES / path).read_text(encoding="utf-8")
        for top in re.findall(r'^#\s*include ["<](\w+)/', text, re.MULTILINE):
            name = LIBRARIES.get(top, top)
            if (top in table or top in LIBRARIES) and name not in reach(table, folder):
                strays.append(f"{path} includes {name}")
    assert strays == []
