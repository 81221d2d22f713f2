"""PyTorch's two exporters behind one signature."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from zoo.workload import Feed

Axes = Mapping[int, str]
"""The names of a tensor's dynamic axes."""

BATCH: Axes = {0: "batch"}
TOKENS: Axes = {0: "batch", 1: "sequence"}


class Call(torch.nn.Module):  # type: ignore[misc]
    """Gives a model the flat, positional signature that the exporters want."""

    def __init__(self, model: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def export_traced(
    model: Any, path: Path, example: Feed, inputs: Mapping[str, Axes], outputs: Mapping[str, Axes]
) -> None:
    """Exports through TorchScript, which wrote most of the ONNX files in use."""
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(torch.from_numpy(example[name]) for name in inputs),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={**inputs, **outputs},
            opset_version=17,
            dynamo=False,
        )


def export_dynamo(
    model: Any, path: Path, example: Feed, inputs: Mapping[str, Axes], outputs: Mapping[str, Axes]
) -> None:
    """Exports through `torch.export`, the default since PyTorch 2.9. It fixes any axis of size 1."""
    torch.onnx.export(
        (model if isinstance(model, Call) else Call(model, model)).eval(),
        tuple(torch.from_numpy(example[name]) for name in inputs),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_shapes=(tuple(inputs.values()),),
        external_data=False,
        dynamo=True,
    )


def causal_mask(length: Any, visible: Any) -> Any:
    """The additive mask of the last `length` tokens, given a row of ones and zeros for each sequence.

    transformers builds this with `vmap`, which cannot be traced, but accepts a finished mask.
    """
    total = visible.shape[1]
    earlier = torch.arange(total) <= torch.arange(total - length, total)[:, None]
    allowed = earlier & visible[:, None, None, :].bool()
    return torch.where(allowed, 0.0, torch.finfo(torch.float32).min)
