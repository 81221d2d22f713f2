"""scikit-build-core, which would make an empty wheel if the link to the package led nowhere."""

from pathlib import Path

from scikit_build_core.build import *  # noqa: F403

_PACKAGE = Path(__file__).with_name("onnxruntime")

if not (_PACKAGE / "__init__.py").is_file():
    raise SystemExit(
        f"{_PACKAGE} must be a link to python/sardonyx/_stand_in/onnxruntime in the Sardonyx repository, "
        "or a copy of that folder. Install stand-in/ where it lies, or copy it with `cp -RL`."
    )
