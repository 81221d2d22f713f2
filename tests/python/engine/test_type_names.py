"""Two types of one name link without complaint, and then share a destructor wherever it is not inlined."""

import collections
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def qualified_types(path):
    scopes = []
    for line in path.read_text().splitlines():
        if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            scopes.append(opened[1] or str(path))
        elif line.startswith("}  // namespace"):
            del scopes[-1:]
        elif defined := re.match(r"(?:struct|class) (?:SARDONYX_API )?(\w+)( final)?( :[^;]*)? \{", line):
            yield "::".join([*scopes, defined[1]])


def test_no_type_is_defined_in_two_files():
    files = collections.defaultdict(set)
    for pattern in ("src/**/*.h", "src/**/*.cc", "include/**/*.h"):
        for path in ROOT.glob(pattern):
            for name in qualified_types(path):
                files[name].add(path.name)
    assert files["sardonyx::Tensor"] == {"tensor.h"}
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
