"""Every workload in the zoo."""

from zoo.exports import Export
from zoo.hub import HubFile
from zoo.inputs import files, images, speech, text
from zoo.wheels import MAGIKA, SILERO_VAD
from zoo.workload import Workload

CORE = frozenset({"core"})
HEADLINE = frozenset({"headline"})

_WORKLOADS = (
    Workload(
        "resnet50",
        "ResNet-50, 224",
        CORE | HEADLINE,
        Export("vision.resnet50"),
        lambda: [{"pixel_values": images.photographs(1, 224, 224)}],
        target=1.2,
    ),
    Workload(
        "minilm-128",
        "MiniLM-L6, 128 tokens",
        CORE | HEADLINE,
        HubFile(text.MINILM, "onnx/model.onnx"),
        lambda: [text.bert_passage(text.MINILM, 128)],
        target=1.15,
    ),
    Workload(
        "silero-vad",
        "Silero VAD, one chunk",
        CORE | HEADLINE,
        SILERO_VAD.file("silero_vad/data/silero_vad.onnx"),
        lambda: [speech.silero_spoken_chunk()],
        target=2.0,
    ),
    Workload(
        "magika",
        "magika",
        CORE | HEADLINE,
        MAGIKA.file("magika/models/standard_v3_3/model.onnx"),
        lambda: [files.magika_feed([files.sample("python")])],
        target=1.2,
    ),
)

WORKLOADS: dict[str, Workload] = {workload.name: workload for workload in _WORKLOADS}
