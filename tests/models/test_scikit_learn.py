import pytest

from zoo.inputs import text

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize(
    "name", ["random-forest", "gradient-boosting", "pca-svm", "nearest-neighbors", "mixed-columns", "tfidf"]
)
def test_changing_numbers_of_rows(load, name):
    model = load(name)
    (feed,) = model.workload.feeds()
    for rows in (slice(1), slice(None), slice(3, 10)):
        model.check({column: values[rows] for column, values in feed.items()})


def test_text_pipeline_on_case_punctuation_and_unknown_words(load):
    known = ["BAKE the Bread!", "a comet, a star... a galaxy", "Who scored in the match?"]
    outputs = load("tfidf").check(text.string_column([*known, "zzz qqq", "?"]))
    assert outputs["label"][:3].tolist() == ["cooking", "space", "sport"]
