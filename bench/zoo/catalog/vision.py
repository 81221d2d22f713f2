"""Classification, detection, segmentation and OCR."""

from collections.abc import Callable

from zoo.exports import Export
from zoo.inputs import images
from zoo.wheels import RAPIDOCR
from zoo.workload import BREADTH, CORE, COVERAGE, HEADLINE, Feed, Workload

RESNET50 = Export("vision.resnet50")


def _photographs(
    count: int = 1, height: int = 224, width: int = 224, scale: images.Normalisation = images.IMAGENET
) -> Callable[[], list[Feed]]:
    return lambda: [{"pixel_values": images.photographs(count, height, width, scale)}]


WORKLOADS = (
    Workload("resnet50", "ResNet-50, 224", CORE | HEADLINE, RESNET50, _photographs()),
    Workload("resnet18", "ResNet-18", HEADLINE, Export("vision.resnet18"), _photographs()),
    Workload(
        "mobilenetv2",
        "MobileNetV2 (random weights)",
        HEADLINE,
        Export("vision.mobilenetv2"),
        _photographs(),
    ),
    Workload(
        "vit-base",
        "ViT-B/16",
        HEADLINE | COVERAGE,
        Export("vision.vit_base"),
        _photographs(scale=images.SYMMETRIC),
    ),
    Workload(
        "resnet18-dynamo",
        "ResNet-18, from torch.export",
        COVERAGE,
        Export("vision.resnet18_dynamo"),
        _photographs(),
    ),
    Workload(
        "resnet18-batch32",
        "ResNet-18, batch 32",
        BREADTH,
        Export("vision.resnet18"),
        _photographs(32),
    ),
    Workload(
        "resnet50-qdq",
        "ResNet-50, int8 QDQ",
        BREADTH,
        Export("variants.resnet50_qdq", RESNET50),
        _photographs(),
        tolerance=0.1,
        tolerance_reason="Each layer rounds to 8 bits, and one flipped rounding spreads: ONNX Runtime with "
        "and without its optimisations differs from itself by 0.02 to 0.06.",
    ),
    Workload(
        "detr",
        "DETR detection, 480 x 640",
        BREADTH | COVERAGE,
        Export("vision.detr"),
        _photographs(1, 480, 640),
    ),
    Workload(
        "deeplabv3",
        "DeepLabV3-MobileNetV3 segmentation, 512 (random weights)",
        BREADTH,
        Export("vision.deeplabv3"),
        _photographs(1, 512, 512),
    ),
    Workload("resnext50", "ResNeXt-50 (random weights)", BREADTH, Export("vision.resnext50"), _photographs()),
    Workload(
        "densenet121", "DenseNet-121 (random weights)", BREADTH, Export("vision.densenet121"), _photographs()
    ),
    Workload(
        "efficientnet-b0",
        "EfficientNet-B0 (random weights)",
        BREADTH,
        Export("vision.efficientnet_b0"),
        _photographs(),
    ),
    Workload(
        "convnext-tiny",
        "ConvNeXt-T (random weights)",
        BREADTH,
        Export("vision.convnext_tiny"),
        _photographs(),
    ),
    Workload("swin-tiny", "Swin-T (random weights)", BREADTH, Export("vision.swin_tiny"), _photographs()),
    Workload(
        "segformer-b0",
        "SegFormer-B0, 512 (random weights)",
        BREADTH,
        Export("vision.segformer_b0"),
        _photographs(1, 512, 512),
    ),
    Workload(
        "unet",
        "U-Net on ResNet-18, 256 (random weights)",
        BREADTH,
        Export("vision.unet"),
        _photographs(1, 256, 256),
    ),
    Workload(
        "r3d18",
        "R3D-18, 8 frames of 112 (random weights)",
        BREADTH,
        Export("vision.r3d18"),
        lambda: [{"frames": images.panning_clip(8, 112)}],
    ),
    Workload(
        "ocr-det",
        "PP-OCRv6 detection, changing sizes",
        BREADTH | COVERAGE,
        RAPIDOCR.file("rapidocr/models/PP-OCRv6_det_small.onnx"),
        lambda: [{"x": images.page(*size)} for size in ((192, 384), (480, 736), (320, 608))],
    ),
    Workload(
        "ocr-cls",
        "PP-OCR text direction, 6 lines",
        COVERAGE,
        RAPIDOCR.file("rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
        lambda: [{"x": images.text_lines(6, 192)}],
    ),
    Workload(
        "ocr-rec",
        "PP-OCRv6 recognition, changing sizes",
        BREADTH | COVERAGE,
        RAPIDOCR.file("rapidocr/models/PP-OCRv6_rec_small.onnx"),
        lambda: [{"x": images.text_lines(*size)} for size in ((1, 520), (3, 320), (2, 837))],
    ),
)
