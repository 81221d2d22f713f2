"""What the tests ask of the operating system."""

import sys

IS_WINDOWS = sys.platform == "win32"

if IS_WINDOWS:
    from systems.windows import *  # noqa: F403
else:
    from systems.linux import *  # noqa: F403
