"""The check's models in PyTorch: eager, in float32 without TF32, and with cuDNN's search for kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from sardonyx._measure.runtimes import Feed


def _attention(q: Any, k: Any, v: Any, *, q_num_heads: int, kv_num_heads: int) -> Any:
    def by_head(x: Any, heads: int) -> Any:
        return x.unflatten(-1, (heads, -1)).transpose(1, 2)

    heads = by_head(q, q_num_heads), by_head(k, kv_num_heads), by_head(v, kv_num_heads)
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Attention": _attention,
    "Conv": lambda x, w, b, *, pads, group: functional.conv2d(x, w, b, padding=pads[:2], groups=group),
    "Gelu": functional.gelu,
    "GridSample": lambda x, grid: functional.grid_sample(x, grid, align_corners=False),
    "HardSwish": functional.hardswish,
    "LayerNormalization": lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
    "MatMul": torch.matmul,
    "Relu": functional.relu,
    "Softmax": lambda x: functional.softmax(x, -1),
    "Transpose": lambda x: x.t().contiguous(),
}

VERSION: str = torch.__version__


def device_named(description: str) -> Any:
    """PyTorch's device for the card of that name; its CPU if it has no such card."""
    for index in range(torch.cuda.device_count()):
        if torch.cuda.get_device_name(index) in description:
            return torch.device("cuda", index)
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@dataclass(frozen=True)
class Program:
    #: Returns when the device has finished.
    run: Callable[[], None]
    outputs: Callable[[], list[Any]]


def load(model: onnx.ModelProto, feed: Feed, device: Any) -> Program | None:
    """None for a model that has no plain counterpart in PyTorch."""
    if any(node.op_type not in _OPERATORS for node in model.graph.node):
        return None
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    arrays = {**feed, **{each.name: numpy_helper.to_array(each) for each in model.graph.initializer}}
    values = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
    steps = [
        (
            _OPERATORS[node.op_type],
            list(node.input),
            {each.name: helper.get_attribute_value(each) for each in node.attribute},
            node.output[0],
        )
        for node in model.graph.node
    ]

    def run() -> None:
        with torch.inference_mode():
            for function, inputs, attributes, output in steps:
                values[output] = function(*(values[name] for name in inputs), **attributes)
        if device.type != "cpu":
            torch.accelerator.synchronize(device)

    return Program(run, lambda: [values[model.graph.output[0].name].cpu().numpy()])
