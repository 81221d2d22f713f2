"""`IOBinding`: inputs and outputs that are set once, for many runs."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from sardonyx._memory import OrtDevice, space_of
from sardonyx._native import RunOptions
from sardonyx._value import OrtValue, as_value, overwrite, value_at
from sardonyx.capi.onnxruntime_pybind11_state import Error

if TYPE_CHECKING:
    from sardonyx._session import InferenceSession


class BoundRunError(Error, RuntimeError):
    """A run with a binding failed. ONNX Runtime raises RuntimeError for those, whatever the cause."""


class IOBinding:
    """Inputs are read in place at each run, and outputs with memory of their own are written there."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._input_names = [
            each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())
        ]
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue] = {}
        #: The outputs that the caller gave memory for.
        self._fixed: set[str] = set()
        #: Where each of the others is wanted.
        self._spaces: dict[str, int] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Binds an array, or anything else that `run` takes."""
        if name not in self._input_names:
            raise RuntimeError(f"The model has no input named {name!r}. Its inputs are {self._input_names}.")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str | OrtDevice,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the memory at an address, which the caller must keep alive."""
        self.bind_ortvalue_input(
            name, value_at(buffer_ptr, element_type, shape, space_of(device_type, device_id))
        )

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, as_value(ortvalue, f"Input {name!r}")._content)

    def bind_output(
        self,
        name: str,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: in new memory at each run, or at an address that the caller keeps alive."""
        space = space_of(device_type, device_id)
        if buffer_ptr is None:
            self.bind_ortvalue_output(name, OrtValue._holding(None))
            self._spaces[name] = space
        elif element_type is None or shape is None:
            raise ValueError("An output with a buffer_ptr needs an element_type and a shape too.")
        else:
            self.bind_ortvalue_output(name, value_at(buffer_ptr, element_type, shape, space))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = as_value(ortvalue, f"Output {name!r}")
        self._spaces.pop(name, None)
        if ortvalue.is_tensor():
            self._fixed.add(name)
        else:
            self._fixed.discard(name)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = self._outputs.values()
        return [value.numpy() if value._is_on_device() else copy.deepcopy(value._content) for value in values]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._fixed.clear()
        self._spaces.clear()

    def synchronize_inputs(self) -> None:
        """Returns at once: nothing is copied in the background."""

    def synchronize_outputs(self) -> None:
        """Returns at once: a run ends with its outputs complete."""

    @property
    def _iobinding(self) -> "IOBinding":
        return self

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if session is not self._session:
            raise ValueError("An IOBinding must be used with the session that created it.")
        if not self._outputs:
            raise BoundRunError("No output is bound. Call bind_output() for each that is wanted.")
        targets = {name: self._outputs[name]._dense() for name in self._fixed}
        # NumPy's strings are objects, which the engine cannot write.
        numbers = {name: target for name, target in targets.items() if target.dtype != object}
        names = list(self._outputs)
        destinations = list(map({**self._spaces, **numbers}.get, names))
        try:
            results = session._run_to_values(names, self._inputs, run_options, destinations)
        except (Error, ValueError) as error:
            raise BoundRunError(str(error)) from error
        for name, result in zip(names, results, strict=True):
            if name not in targets:
                self._outputs[name] = result
            elif name not in numbers:
                overwrite(targets[name], result._content, f"The memory bound to output {name!r}")
