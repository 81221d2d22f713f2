"""conda-forge's build of Mesa's software Vulkan driver, which is years newer than Debian's.

`python -m zoo.lavapipe` installs it, and prints the value for VK_DRIVER_FILES.
"""

from pathlib import Path

from zoo.cache import cached_folder
from zoo.conda import create_environment

PACKAGES = ("mesa-lavapipe=26.2",)


def driver_manifest() -> Path:
    """The file that tells Vulkan's loader where the driver is."""
    prefix = cached_folder("lavapipe", PACKAGES, lambda path: create_environment(path, PACKAGES, "lavapipe"))
    return next(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))


if __name__ == "__main__":
    print(driver_manifest())
