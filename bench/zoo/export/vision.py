# mypy: disable-error-code="import-not-found"
"""Image models."""

from collections.abc import Callable
from pathlib import Path

import timm

from zoo.export.pytorch import BATCH, Axes, export_traced
from zoo.inputs.images import photographs

ANY_IMAGE: Axes = {0: "batch", 2: "height", 3: "width"}


def resnet50(path: Path) -> None:
    _classifier("resnet50.a1_in1k", path)


def _classifier(name: str, path: Path, export: Callable[..., None] = export_traced) -> None:
    model = timm.create_model(name, pretrained=True)
    example = {"pixel_values": photographs(2, 224, 224)}
    export(model, path, example, {"pixel_values": ANY_IMAGE}, {"logits": BATCH})
