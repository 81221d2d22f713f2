import json

from zoo.inputs import files


def test_names_the_types_of_real_files(load):
    model = load("magika")
    labels = json.loads(files.MAGIKA_CONFIG.path().read_bytes())["target_labels_space"]
    for kinds in (["python"], list(files.SAMPLES), ["wav", "json"]):
        (scores,) = model.check(files.magika_feed(map(files.sample, kinds))).values()
        assert [labels[best] for best in scores.argmax(axis=1)] == kinds


def test_short_files_are_padded(load):
    # Fragments also give uncertain scores, which show errors that a saturated softmax hides.
    # Much shorter ones are ill-conditioned: at 12 bytes, the weights' last bit moves the scores by 5e-4.
    model = load("magika")
    for size in (300, 700, 1500):
        model.check(files.magika_feed(files.sample(kind)[:size] for kind in files.SAMPLES))
