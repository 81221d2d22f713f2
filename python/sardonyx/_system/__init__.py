"""All that the package knows of the operating system. `posix` and `windows` each implement it.

This module is part of `import sardonyx`, so what only the command line needs is in `programs` and `usage`.
"""

import sys

if sys.platform == "win32":
    from sardonyx._system.windows import LIBRARY, after_fork
else:
    from sardonyx._system.posix import LIBRARY, after_fork

__all__ = ["LIBRARY", "after_fork"]
