"""The sources include only what the table of folders in docs/contributors/architecture.md allows."""

import re

from other_systems import folders_by_system
from reduction.sources import SOURCES, read_sources

LIBRARIES = {"hwy": "Highway", "protozero": "protozero", "fmt": "fmt"}


def read_table():
    text = (SOURCES.parent / "docs/contributors/architecture.md").read_text(encoding="utf-8")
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


#: C++'s own headers have no ".h"; these do, and are not the operating system's.
PORTABLE_HEADERS = re.compile(
    r"(fast_float|fmt|hwy|protozero|vulkan|nanobind|numpy)/.*|\w*intrin\.h|(arm_neon|cpuid|Python|wasm_simd128|xxhash)\.h"
)
SYSTEM_MACROS = r"__linux__|__unix__|__APPLE__|__MACH__|_WIN32|_WIN64|__MINGW\w+|__EMSCRIPTEN__|__wasi__"
SYSTEM_KNOWLEDGE = re.compile(
    rf"\b({SYSTEM_MACROS}|__GLIBC__|CLOCK_[A-Z_]+|pthread_\w+|localtime_r)\b"
    r'|<csignal>|"/?(proc|sys|dev)/|\.(so(\.\d+)*|dll|dylib)"|"base/os/\w+/'
)


def system_knowledge_in(text):
    code = re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)
    headers = re.findall(r"^#\s*include <(.*\.h)>", code, re.MULTILINE)
    found = [header for header in headers if not PORTABLE_HEADERS.fullmatch(header)]
    return found + [match[0] for match in SYSTEM_KNOWLEDGE.finditer(code)]


def test_only_the_implementations_of_base_os_know_the_operating_system():
    root = SOURCES.parent
    files = [
        path
        for top in ("src", "include", "python/native")
        for path in (root / top).rglob("*")
        if path.suffix in (".cc", ".h")
    ]
    knowing = {path: found for path in files if (found := system_knowledge_in(path.read_text("utf-8")))}
    systems = ("linux", "macos", "windows")
    assert {SOURCES / "base/os" / system / "threads.cc" for system in systems} <= knowing.keys()
    assert {path: found for path, found in knowing.items() if path.parent.parent != SOURCES / "base/os"} == {}


def layer_files():
    return [path for path in (SOURCES / "base/os").rglob("*") if path.suffix in (".cc", ".h")]


def test_a_folder_of_base_os_serves_its_systems_without_asking_which():
    asks = re.compile(rf"^#\s*(el)?if.*\b({SYSTEM_MACROS}|(MADV|CLOCK|SEEK|MAP|O|F)_[A-Z_]+)\b", re.MULTILINE)
    assert asks.search("#ifdef MADV_HUGEPAGE")
    assert [path for path in layer_files() if asks.search(path.read_text("utf-8"))] == []


def test_a_folder_of_base_os_includes_only_those_that_all_its_systems_have():
    systems = [set(folders) for folders in folders_by_system().values()]
    assert set().union(*systems) == {path.name for path in (SOURCES / "base/os").iterdir() if path.is_dir()}
    strays = []
    for path in layer_files():
        users = [folders for folders in systems if path.parent.name in folders] or systems
        included = set(re.findall(r'^#include "base/os/(\w+)/', path.read_text("utf-8"), re.MULTILINE))
        strays += [f"{path} includes {folder}/" for folder in included - set.intersection(*users)]
    assert strays == []


def test_no_path_or_variable_becomes_text_through_a_legacy_code_page():
    """The Windows tests also find the conversions that are implicit."""
    legacy = re.compile(r"(?:\.|->)(?:generic_)?string\(\)|\bgetenv\(")
    sources = [*SOURCES.rglob("*.cc"), *SOURCES.rglob("*.h"), *(SOURCES.parent / "python/native").iterdir()]
    users = {path.parent for path in sources if legacy.search(path.read_text("utf-8"))}
    assert SOURCES / "base/os/posix" in users
    assert users <= {SOURCES / "base/os" / system for system in ("posix", "linux", "macos", "web")}
