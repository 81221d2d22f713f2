"""Optimised and quantised variants of other models, made by ONNX Runtime's own tools."""

from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import onnx_model, optimizer

from zoo.inputs.images import photographs
from zoo.workload import Feed


class CalibrationPhotographs:
    def __init__(self) -> None:
        self.feeds = ({"pixel_values": image[None]} for image in photographs(16, 224, 224))

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def minilm_fp16(path: Path, original: Path) -> None:
    _half_precision(path, original, keep_io_types=True)


def gpt2_fp16(path: Path, original: Path) -> None:
    _half_precision(path, original, keep_io_types=False)


def minilm_optimized(path: Path, original: Path) -> None:
    model = optimizer.optimize_model(str(original), "bert", num_heads=12, hidden_size=384, opt_level=0)
    if not model.is_fully_optimized():
        raise RuntimeError(f"Some fusions were missed: {model.get_fused_operator_statistics()}")
    model.save_model_to_file(str(path))


def minilm_int4(path: Path, original: Path) -> None:
    _four_bit_weights(path, original, symmetric=False)


def smollm2_int4(path: Path, original: Path) -> None:
    _four_bit_weights(path, original, symmetric=True)


def resnet50_qdq(path: Path, original: Path) -> None:
    prepared = path.with_name("prepared.onnx")
    quantization.quant_pre_process(str(original), str(prepared), skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        path,
        CalibrationPhotographs(),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        # With full-range weights ONNX Runtime saturates on AVX2, and is then no reference.
        reduce_range=True,
    )


def _half_precision(path: Path, original: Path, *, keep_io_types: bool) -> None:
    model = onnx_model.OnnxModel(onnx.load(original))
    model.convert_float_to_float16(keep_io_types=keep_io_types)
    model.save_model_to_file(str(path))


def _four_bit_weights(path: Path, original: Path, *, symmetric: bool) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(original), block_size=32, is_symmetric=symmetric)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))
