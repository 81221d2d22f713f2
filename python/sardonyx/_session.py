"""`InferenceSession`."""

import copy
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sardonyx import _native
from sardonyx._binding import IOBinding
from sardonyx._loaded_files import LoadedFiles
from sardonyx._memory import CopiedBytes, OrtMemoryInfo, memory_info_of
from sardonyx._metadata import ModelMetadata, NodeArg
from sardonyx._native import RunOptions
from sardonyx._options import SessionOptions, engine_options, thread_budget
from sardonyx._placement import NodePlacement, OrtEpAssignedSubgraph, assigned_subgraphs
from sardonyx._plugins import load_plugins
from sardonyx._providers import ProviderOptions, Providers, provider_choices
from sardonyx._selection import select_providers
from sardonyx._value import OrtValue, as_value
from sardonyx.capi.onnxruntime_pybind11_state import Error

_DISABLED_OPTIMIZERS_KEY = "optimization.disable_specified_optimizers"


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    # Clients read several private attributes, so those have ONNX Runtime's names.

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        intra_threads: int | None = None,
        fallback: bool = False,
        label: str | None = None,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
        read_config_from_model: bool = False,
    ) -> None:
        """Loads a model from its path or its bytes.

        `intra_threads` is the number of threads that work on a run, the caller included. It overrides
        `sess_options`. `fallback` lets the CPU take what `providers` cannot, as if it were listed last.
        `label` is the name by which registrations know the model, and defaults to the file's stem.
        """
        if not isinstance(label, str | None):
            raise TypeError(f"label must be a string; got {label!r}.")
        if isinstance(fallback, str):
            raise TypeError(f"fallback must be True or False; got {fallback!r}.")
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            raise TypeError(
                f"sess_options must be a sardonyx.SessionOptions; got {type(sess_options)}. "
                "Providers go in providers=[...]."
            )
        options = copy.deepcopy(sess_options) or SessionOptions()
        if intra_threads is not None:
            options.intra_op_num_threads = thread_budget(intra_threads)
        if disabled_optimizers:
            names = [disabled_optimizers] if isinstance(disabled_optimizers, str) else disabled_optimizers
            listed = [options._config.get(_DISABLED_OPTIMIZERS_KEY), *names]
            options.add_session_config_entry(_DISABLED_OPTIMIZERS_KEY, ";".join(filter(None, listed)))

        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        self._source: Path | bytes
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fsdecode(path_or_bytes)
            # Absolute, because the model may be loaded again from another working directory.
            self._source = Path(self._model_path).absolute()
        elif isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._source = self._model_bytes = bytes(path_or_bytes)
        else:
            raise TypeError(
                f"A model is given as a path or as bytes; got {type(path_or_bytes)}. "
                "For an onnx.ModelProto, pass model.SerializeToString()."
            )

        self._sess_options = options
        self._sess_options_initial = sess_options
        self._fallback, self._label = bool(fallback), label
        self._enable_fallback = bool(enable_fallback)
        # ONNX Runtime's keyword is on by default, so it is no opt-in; a call of `enable_fallback` is.
        self._run_fallback = None if enable_fallback else False
        self._read_config_from_model = bool(read_config_from_model)
        self._files = LoadedFiles()
        self._load_model(provider_choices(providers, provider_options))

    def _load_model(self, choices: dict[str, dict[str, str]]) -> None:
        options = engine_options(self._sess_options)
        options.fallback, options.label = self._fallback, self._label
        select_providers(options, self._sess_options, choices)
        load_plugins()
        started = time.time_ns()
        if self._files.holds(self._sess_options.optimized_model_filepath or ""):
            options.optimized_model_path = ""  # It has been saved over itself already.
        self._files.require_unchanged()
        model = _native.Model(self._source, options)
        self._files.follow(model.files())
        if self._run_fallback is not None:
            model.set_run_fallback(self._run_fallback)

        self._sess = model
        self._provider_choices = choices
        self._provider_options = model.providers()
        self._providers = list(self._provider_options)
        self._inputs_meta = [NodeArg(**info) for info in model.inputs()]
        self._outputs_meta = [NodeArg(**info) for info in model.outputs()]
        self._output_types = {output.name: output.type for output in self._outputs_meta}
        self._overridable_initializers = [NodeArg(**info) for info in model.overridable_initializers()]
        self._model_meta = ModelMetadata(**model.metadata())
        self._profiling_start_time_ns = started if self._sess_options.enable_profiling else 0

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None or an empty list."""
        return self._sess.run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """The same as `run`, from and to `OrtValue`s."""
        feed = {name: as_value(value, "Each input")._content for name, value in input_dict_ort_values.items()}
        return self._run_to_values(output_names, feed, run_options)

    def _run_to_values(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        run_options: RunOptions | None,
        destinations: Sequence[NDArray[Any] | _native.DeviceTensor | int | None] | None = None,
    ) -> list[OrtValue]:
        results = self._sess.run(names, feed, run_options, destinations)
        types = (
            [self._output_types[name] for name in names] if names else [o.type for o in self._outputs_meta]
        )
        return list(map(OrtValue._holding, results, types))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Computes the bound outputs from the bound inputs."""
        iobinding._run(self, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once, and later calls `callback(outputs, user_data, error)` on another thread.

        `error` is empty on success. The input arrays must stay unchanged until the callback.
        """
        if not callable(callback):
            raise TypeError(f"callback must be a function of (outputs, user_data, error); got {callback!r}.")

        def report(outputs: list[Any], message: str) -> None:
            try:
                callback(outputs, user_data, message)
            except Exception as error:  # noqa: BLE001
                sys.excepthook(type(error), error, error.__traceback__)

        try:
            self._sess.run_async(output_names, input_feed, run_options, report)
        except (Error, TypeError, ValueError) as error:
            # The feed was refused before the run, which the callback hears of like any other failure.
            threading.Thread(target=report, args=([], str(error))).start()

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, and so may be left out."""
        return self._overridable_initializers

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where each input is read. One that is given anywhere else is copied."""
        return [memory_info_of(kind) for kind in self._sess.input_memories()[: len(self._inputs_meta)]]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where each output is made. One that is wanted anywhere else is copied."""
        return [memory_info_of(kind) for kind in self._sess.output_memories()]

    def copied_bytes(self) -> CopiedBytes:
        """What the runs so far have copied between the host and devices."""
        return CopiedBytes(*self._sess.copied_bytes())

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        """The session's copy of its options. Changes take effect when `set_providers` loads it again."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The providers in use, in order of preference."""
        return list(self._sess.providers())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._sess.providers()

    def placement(self) -> list[NodePlacement]:
        """Where each node of the optimised graph runs and why, those of subgraphs included."""
        return [NodePlacement(**row) for row in self._sess.placement()]

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        """`placement` by partition, in ONNX Runtime's form. It needs no config entry here."""
        return assigned_subgraphs(self.placement())

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again for other providers. If that fails, the session stays as it was."""
        self._load_model(provider_choices(providers, provider_options))

    def disable_fallback(self) -> None:
        """Makes a provider's failure in a run an error, even if another is listed."""
        self._switch_fallback(allowed=False)

    def enable_fallback(self) -> None:
        """Lets a provider's failure in a run move the session to the next one, or else to the CPU."""
        self._switch_fallback(allowed=True)

    def _switch_fallback(self, *, allowed: bool) -> None:
        self._enable_fallback = self._run_fallback = allowed
        self._sess.set_run_fallback(allowed)

    def fallback_count(self) -> int:
        """How often a failed run has moved the session to another provider since it was loaded."""
        return self._sess.fallback_count()

    def release_memory(self) -> None:
        """Frees the buffers that are kept between runs. The weights stay."""
        self._sess.release_memory()

    def end_profiling(self) -> str:
        """Stops profiling, writes the trace and returns its path; or "" if profiling is off."""
        return os.fsdecode(self._sess.end_profiling())

    def get_profiling_start_time_ns(self) -> int:
        """Nanoseconds since the Unix epoch, or 0 if profiling is off."""
        return self._profiling_start_time_ns

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sess": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._files = LoadedFiles()  # Pickles of release 0.1.0 do not know theirs.
        vars(self).update(state)
        self._load_model(self._provider_choices)
