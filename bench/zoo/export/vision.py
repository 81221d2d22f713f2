"""Image models."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm  # type: ignore[import-not-found]
import torch
import torchvision
import transformers
from torch.fx.experimental.optimization import fuse

from zoo.export.pytorch import BATCH, Axes, Call, export_dynamo, export_traced
from zoo.export.unet import UNet
from zoo.inputs.images import panning_clip, photographs
from zoo.workload import Feed

ANY_IMAGE: Axes = {0: "batch", 2: "height", 3: "width"}


def resnet50(path: Path) -> None:
    _classifier(_trained("resnet50.a1_in1k"), path)


def resnet18(path: Path) -> None:
    _classifier(_trained("resnet18.a1_in1k"), path)


def resnet18_dynamo(path: Path) -> None:
    # onnxscript 0.5 folds batch norms wrongly where two convolutions share an input, so fold them first.
    _classifier(fuse(_trained("resnet18.a1_in1k")), path, export_dynamo)


def mobilenetv2(path: Path) -> None:
    _classifier(_untrained(torchvision.models.mobilenet_v2), path)


def resnext50(path: Path) -> None:
    _classifier(_untrained(torchvision.models.resnext50_32x4d), path)


def densenet121(path: Path) -> None:
    _classifier(_untrained(torchvision.models.densenet121), path)


def efficientnet_b0(path: Path) -> None:
    _classifier(_untrained(torchvision.models.efficientnet_b0), path)


def convnext_tiny(path: Path) -> None:
    # The usual scale of 1e-6 would hide every block's errors.
    model = _untrained(torchvision.models.convnext_tiny, layer_scale=0.5)
    _classifier(model, path)


def swin_tiny(path: Path) -> None:
    torch.manual_seed(0)
    model = transformers.SwinForImageClassification(transformers.SwinConfig(num_labels=1000))
    call = Call(model, lambda pixels: model(pixels).logits)
    export_traced(call, path, _example(), {"pixel_values": BATCH}, {"logits": BATCH})


def r3d18(path: Path) -> None:
    torch.manual_seed(0)
    model = torchvision.models.video.r3d_18(weights=None)
    example = {"frames": panning_clip(8, 112)}
    torch.optim.swa_utils.update_bn([torch.from_numpy(example["frames"])], model)
    export_traced(model, path, example, {"frames": BATCH}, {"logits": BATCH})


def vit_base(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    call = Call(model, lambda pixels: model(pixels).logits)
    export_traced(call, path, _example(), {"pixel_values": BATCH}, {"logits": BATCH})


def detr(path: Path) -> None:
    model = transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", use_pretrained_backbone=False
    )
    call = Call(model, lambda pixels: model(pixels).to_tuple()[:2])
    export_traced(call, path, _example(), {"pixel_values": ANY_IMAGE}, {"logits": BATCH, "pred_boxes": BATCH})


def deeplabv3(path: Path) -> None:
    model = _untrained(torchvision.models.segmentation.deeplabv3_mobilenet_v3_large, weights_backbone=None)
    call = Call(model, lambda pixels: model(pixels)["out"])
    export_traced(call, path, _example(), {"pixel_values": ANY_IMAGE}, {"logits": ANY_IMAGE})


def segformer_b0(path: Path) -> None:
    torch.manual_seed(0)
    model = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=150))
    call = Call(model, lambda pixels: model(pixels).logits)
    torch.optim.swa_utils.update_bn([torch.from_numpy(photographs(4, 224, 224))], call)
    export_traced(call, path, _example(), {"pixel_values": ANY_IMAGE}, {"logits": ANY_IMAGE})


def unet(path: Path) -> None:
    torch.manual_seed(0)
    model = UNet()
    torch.optim.swa_utils.update_bn([torch.from_numpy(photographs(4, 224, 224))], model)
    export_traced(model, path, _example(), {"pixel_values": ANY_IMAGE}, {"logits": ANY_IMAGE})


def _classifier(model: Any, path: Path, export: Callable[..., None] = export_traced) -> None:
    export(model, path, _example(), {"pixel_values": ANY_IMAGE}, {"logits": BATCH})


def _trained(name: str) -> Any:
    return timm.create_model(name, pretrained=True).eval()


def _untrained(architecture: Callable[..., Any], **options: Any) -> Any:
    torch.manual_seed(0)
    model = architecture(weights=None, **options)
    # Random weights shrink the signal layer by layer unless the batch norms have seen some data.
    torch.optim.swa_utils.update_bn([torch.from_numpy(photographs(16, 224, 224))], model)
    return model


def _example() -> Feed:
    return {"pixel_values": photographs(2, 224, 224)}
