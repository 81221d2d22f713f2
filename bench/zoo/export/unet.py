"""The usual U-Net: a classifier's features, enlarged by repeating pixels and joined to its skips."""

from typing import Any

import timm  # type: ignore[import-not-found]
import torch
from torch import nn

WIDTHS = (256, 128, 64, 32, 16)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = timm.create_model("resnet18", features_only=True, zero_init_last=False)
        deepest, *skips = reversed(self.encoder.feature_info.channels())
        self.stages = nn.ModuleList(
            nn.Sequential(*_layer(below + skip, width), *_layer(width, width))
            for below, skip, width in zip((deepest, *WIDTHS), (*skips, 0), WIDTHS, strict=False)
        )
        self.head = nn.Conv2d(WIDTHS[-1], 1, 3, padding=1)

    def forward(self, pixels: Any) -> Any:
        *skips, features = self.encoder(pixels)
        for stage in self.stages:
            features = nn.functional.interpolate(features, scale_factor=2.0, mode="nearest")
            features = stage(torch.cat([features, skips.pop()], 1) if skips else features)
        return self.head(features)


def _layer(inputs: int, outputs: int) -> tuple[Any, ...]:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
