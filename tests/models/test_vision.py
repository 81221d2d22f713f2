import pytest

from zoo.inputs import images

pytestmark = pytest.mark.heavy

IMAGENET_CATS = range(281, 286)
IMAGENET_ESPRESSO = 967
COCO_CAT, COCO_CUP = 17, 47


def assert_cat_and_espresso(logits):
    cat, espresso = logits.argmax(axis=1)
    assert cat in IMAGENET_CATS
    assert espresso == IMAGENET_ESPRESSO


@pytest.mark.parametrize("name", ["resnet50", "resnet18", "resnet18-dynamo"])
def test_classifiers_at_changing_sizes(load, name):
    model = load(name)
    for shape in ((1, 288, 288), (3, 97, 161), (1, 32, 32)):
        model.check({"pixel_values": images.photographs(*shape)})
    assert_cat_and_espresso(model.check({"pixel_values": images.photographs(2, 224, 224)})["logits"])


def test_quantised_classifier_at_changing_sizes(load):
    model = load("resnet50-qdq")
    model.check({"pixel_values": images.photographs(1, 256, 320)})
    assert_cat_and_espresso(model.check({"pixel_values": images.photographs(2, 224, 224)})["logits"])


def test_vit_at_changing_batch_sizes(load):
    model = load("vit-base")
    for count in (1, 2):
        logits = model.check({"pixel_values": images.photographs(count, 224, 224, images.SYMMETRIC)})[
            "logits"
        ]
    assert_cat_and_espresso(logits)


def test_detr_finds_a_cat_and_a_cup(load):
    model = load("detr")
    model.check({"pixel_values": images.photographs(1, 225, 193)})
    cat, cup = model.check({"pixel_values": images.photographs(2, 320, 480)})["logits"].argmax(axis=-1)
    assert COCO_CAT in cat
    assert COCO_CUP in cup


@pytest.mark.parametrize("name", ["mobilenetv2", "deeplabv3"])
def test_untrained_networks_at_changing_sizes(load, name):
    model = load(name)
    for shape in ((1, 257, 321), (2, 160, 128)):
        model.check({"pixel_values": images.photographs(*shape)})
