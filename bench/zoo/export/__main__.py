"""`python -m zoo.export MODULE.FUNCTION OUTPUT [ORIGINAL]` runs one recipe."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    module, function = sys.argv[1].split(".")
    getattr(importlib.import_module(f"zoo.export.{module}"), function)(*map(Path, sys.argv[2:]))
