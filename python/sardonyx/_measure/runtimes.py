"""Sardonyx and its peers behind one interface."""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

Feed: TypeAlias = Mapping[str, Any]
Config: TypeAlias = Mapping[str, str]
Run: TypeAlias = Callable[[Feed], list[Any]]

SARDONYX = "sardonyx"
ONNXRUNTIME = "onnxruntime"
OPENVINO = "openvino"
PEERS = (ONNXRUNTIME, OPENVINO)


def is_stand_in(runtime: str) -> bool:
    """Whether importing this gives Sardonyx under another name, which is no peer to compare with."""
    spec = importlib.util.find_spec(runtime)
    return bool(spec and spec.origin and Path(spec.origin).with_name("_sardonyx_loader.py").exists())


def is_installed(runtime: str) -> bool:
    return importlib.util.find_spec(runtime) is not None and not is_stand_in(runtime)


@dataclass(frozen=True)
class Runtime:
    """A runtime's module, imported with its usage reporting off."""

    name: str
    module: ModuleType

    @classmethod
    def named(cls, name: str) -> "Runtime":
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        if name == OPENVINO:
            # Its model converter reports each import over the network, and is optional.
            sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        return cls(name, importlib.import_module(name))

    @property
    def version(self) -> str:
        return str(self.module.__version__).partition("-")[0]

    def load(self, model: Path, threads: int, *, optimize: bool = True, config: Config | None = None) -> Run:
        """Loads with default options, but for the threads and `config`. OpenVINO always optimises."""
        if self.name == OPENVINO:
            return self._load_openvino(model, threads)
        return functools.partial(self.session(model, threads, optimize=optimize, config=config).run, None)

    def session(
        self,
        model: Path,
        threads: int,
        *,
        optimize: bool,
        initializers: Mapping[str, Any] | None = None,
        config: Config | None = None,
    ) -> Any:
        """Of a runtime with ONNX Runtime's interface. `initializers` replace the model's own."""
        options = self.module.SessionOptions()
        options.intra_op_num_threads = threads
        for key, entry in (config or {}).items():
            options.add_session_config_entry(key, entry)
        if not optimize:
            options.graph_optimization_level = self.module.GraphOptimizationLevel.ORT_DISABLE_ALL
        values = {
            name: self.module.OrtValue.ortvalue_from_numpy(each)
            for name, each in (initializers or {}).items()
        }
        for name, value in values.items():
            options.add_initializer(name, value)
        session = self.module.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.borrowed_values = values  # ONNX Runtime reads them in place.
        return session

    def _load_openvino(self, model: Path, threads: int) -> Run:
        # Left alone, it computes in bfloat16 or float16 wherever the processor can.
        config = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        compiled = self.module.Core().compile_model(model, "CPU", config)
        idle = [compiled.create_infer_request()]

        def run(feed: Feed) -> list[Any]:
            try:
                request = idle.pop()
            except IndexError:  # A request serves one caller at a time.
                request = compiled.create_infer_request()
            outputs = list(request.infer(feed, share_inputs=True).values())
            idle.append(request)
            return outputs

        return run
