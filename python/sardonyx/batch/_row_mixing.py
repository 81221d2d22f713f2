"""Finds out whether a model keeps the rows of a batch apart."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sardonyx import _native
from sardonyx._options import engine_options
from sardonyx._session import InferenceSession
from sardonyx.capi.onnxruntime_pybind11_state import Error


@dataclass(frozen=True)
class RowTrace:
    #: Why a row's result may depend on the rest of its batch; None if that is ruled out.
    mixing: str | None = None
    #: The outputs whose first axis is known not to be the batch.
    misplaced: Collection[str] = ()


def trace_rows(session: InferenceSession, inputs: Sequence[str], outputs: Collection[str]) -> RowTrace:
    """For batches that are fed to `inputs`. Outputs other than `outputs` may do what they like."""
    try:
        fates = _native.trace_rows(session._source, engine_options(session._sess_options), list(inputs))
    except Error as error:
        # The session may have loaded through a provider that has operators of its own.
        return RowTrace(f"the rows cannot be traced through the model ({str(error).rstrip('.')})")
    named = zip((info.name for info in session.get_outputs()), fates, strict=True)
    kept = {name: fate for name, fate in named if name in outputs}
    mixer = next((mixer for mixer, _ in kept.values() if mixer), None)
    misplaced = [name for name, (mixer, on_first_axis) in kept.items() if not mixer and not on_first_axis]
    return RowTrace(mixer and f"{mixer} may mix the rows of a batch", misplaced)
