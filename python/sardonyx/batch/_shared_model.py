"""Takes a model to workers that cannot see its files."""

import copy
import os
from pathlib import Path

import numpy as np

from sardonyx._external_data import external_data_files
from sardonyx._options import SessionOptions


class SharedModel:
    """A model and its external data in Ray's object store, from which each node fetches them once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        import ray

        def store(file: Path) -> object:
            # Mapped on the way in, and read in place on the way out.
            return ray.put(
                np.asarray(np.memmap(file, mode="r")) if file.stat().st_size else np.empty(0, "u1")
            )

        model = Path(path)
        self._model = store(model)
        self._data = {str(name): store(model.parent / name) for name in external_data_files(model)}

    def _fetch(self, options: SessionOptions | None) -> tuple[bytes, SessionOptions]:
        import ray

        options = copy.deepcopy(options) or SessionOptions()
        model, *data = ray.get([self._model, *self._data.values()])
        options.add_external_initializers_from_files_in_memory(list(self._data), data, list(map(len, data)))
        return model.tobytes(), options
