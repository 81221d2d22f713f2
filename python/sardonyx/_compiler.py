"""`ModelCompiler`: has plugins compile a model ahead of time, into one with EPContext nodes."""

import copy
import enum
import os
from collections.abc import Callable
from pathlib import Path

from sardonyx import _native
from sardonyx._options import GraphOptimizationLevel, SessionOptions, engine_options
from sardonyx._plugins import load_plugins
from sardonyx._selection import select_providers

_PATH_KEY = "ep.context_file_path"
_DATA_KEY = "ep.context_model_external_initializers"


class OrtCompileApiFlags(enum.IntFlag):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


class ModelCompiler:
    """Compiles a model with the providers of `sess_options`. What they do not compile stays standard ONNX."""

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: str | os.PathLike[str] | bytes,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: str | os.PathLike[str] | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_DISABLE_ALL,
    ) -> None:
        if not isinstance(sess_options, SessionOptions):
            raise TypeError(f"sess_options must be a sardonyx.SessionOptions; got {type(sess_options)}.")
        source = input_model_path_or_bytes
        if not isinstance(source, str | os.PathLike | bytes):
            raise TypeError(f"A model is given as a path or as bytes; got {type(source)}.")
        self._source = source if isinstance(source, bytes) else Path(source).absolute()
        self._flags = OrtCompileApiFlags(flags)
        self._options = options = copy.deepcopy(sess_options)
        options.graph_optimization_level = graph_optimization_level
        options.add_session_config_entry(
            "ep.context_embed_mode", "1" if embed_compiled_data_into_model else "0"
        )
        if external_initializers_file_path is not None:
            options.add_session_config_entry(
                f"{_DATA_KEY}_file_name", os.fspath(external_initializers_file_path)
            )
            options.add_session_config_entry(
                f"{_DATA_KEY}_min_size_in_bytes", str(external_initializers_size_threshold)
            )

    def set_ep_context_binary_information(
        self, output_directory: str | os.PathLike[str], model_name: str
    ) -> None:
        """Tells plugins where their own files go, and what to name them after, for a model in memory."""
        self._options.add_session_config_entry(_PATH_KEY, str(Path(output_directory, model_name)))

    def compile_to_file(self, output_model_path: str | os.PathLike[str] | None = None) -> None:
        """The path defaults to the input's, with `_ctx` before `.onnx`."""
        options = copy.deepcopy(self._options)
        if output_model_path is not None:
            options.add_session_config_entry(_PATH_KEY, os.fspath(output_model_path))
        self._compile(options, to_file=True)

    def compile_to_bytes(self) -> bytes:
        return self._compile(self._options, to_file=False)

    def compile_to_stream(self, write_function: Callable[[bytes], object]) -> None:
        write_function(self.compile_to_bytes())

    def _compile(self, options: SessionOptions, *, to_file: bool) -> bytes:
        engine = engine_options(options)
        select_providers(engine, options, {})
        load_plugins()
        return _native.compile_model(
            self._source,
            engine,
            to_file,
            OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED in self._flags,
            OrtCompileApiFlags.ERROR_IF_OUTPUT_FILE_EXISTS in self._flags,
        )
