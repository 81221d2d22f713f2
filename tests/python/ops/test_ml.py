from statistics import NormalDist

import numpy as np
import pytest
from onnx import numpy_helper

from support import assert_same, check, check_node, node_model, parse, peer, random, run_node, session

ML = "ai.onnx.ml"
TYPES = [np.float32, np.float64, np.int32, np.int64]
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def numbers(count, seed=1):
    return random(count, seed=seed).tolist()


def words(*items):
    return np.array(items, object)


def check_ml(op, inputs, expected=peer, **attributes):
    check_node(op, inputs, domain=ML, expected=expected, **attributes)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(5,), (3, 5), (4001, 5)])
def test_preprocessing(dtype, shape):
    x = (random(*shape) * 3).astype(dtype)
    check_ml("Scaler", [x], offset=numbers(5), scale=numbers(5, 2))
    check_ml("Scaler", [x], offset=[1.0], scale=[2.0])
    check_ml("Binarizer", [x], [(x > 0.5).astype(dtype)], threshold=0.5)
    for norm in ["MAX", "L1", "L2"]:
        check_ml("Normalizer", [x], norm=norm)
    check_ml("ArrayFeatureExtractor", [x, np.array([[4, 0], [0, 2]])])
    check_ml("FeatureVectorizer", [x, x], inputdimensions=[7, 2])


@pytest.mark.parametrize("dtype", TYPES)
def test_imputer(dtype):
    x = np.array([[1, 2], [2, 1]], dtype)
    attributes = {"imputed_value_int64s": [5, 6], "replaced_value_int64": 2}
    if x.dtype.kind == "f":
        x[x == 2] = np.nan
        attributes = {"imputed_value_floats": [5.0, 6.0], "replaced_value_float": np.nan}
    check_ml("Imputer", [x], [np.array([[1, 6], [5, 1]], dtype)], **attributes)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("rows", [1, 500])
def test_linear_models(transform, rows):
    x = random(rows, 7)
    model = {"coefficients": numbers(21), "intercepts": numbers(3), "post_transform": transform}
    check_ml("LinearRegressor", [x], targets=3, **model)
    check_ml("LinearClassifier", [x], outputs=2, classlabels_strings=["a", "b", "c"], **model)
    check_ml("LinearClassifier", [x.astype(np.int64)], outputs=2, classlabels_ints=[5, 3, 1], **model)


def test_one_margin_for_two_classes():
    attributes = {"coefficients": [2.0], "intercepts": [1.0], "classlabels_ints": [4, 9], "outputs": 2}
    expected = [np.array([4, 9]), np.float32([[1, -1], [-3, 3]])]
    check_ml("LinearClassifier", [np.float32([[-1], [1]])], expected, **attributes)


def test_probit_is_exact():
    p = np.float32([1e-30, 1e-4, 0.2, 0.5, 0.9, 0.99999])[:, None]
    expected = np.float32([[NormalDist().inv_cdf(float(value))] for value in p.flat])
    check_ml("LinearRegressor", [p], [expected], coefficients=[1.0], post_transform="PROBIT", tolerance=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("counts", [[20, 17], [5, 1, 30, 9]])
@pytest.mark.parametrize("with_probabilities", [False, True])
def test_svm_classifier(kernel, counts, with_probabilities):
    classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
    attributes = {"prob_a": [-0.1] * pairs, "prob_b": numbers(pairs, 5)} if with_probabilities else {}
    attributes |= {"kernel_type": kernel, "kernel_params": [0.1, 0.5, 3.0], "vectors_per_class": counts}
    attributes |= {"support_vectors": numbers(sum(counts) * 6), "rho": numbers(pairs, 3)}
    attributes |= {"coefficients": numbers(sum(counts) * (classes - 1), 2)}
    labels = list("wxyz"[:classes])
    check_ml("SVMClassifier", [random(131, 6)], outputs=2, classlabels_strings=labels, **attributes)


def test_svms_without_support_vectors():
    attributes = {"rho": [0.5], "kernel_params": [0.0, 0.0, 0.0]}
    check_ml("SVMRegressor", [random(9, 4)], coefficients=numbers(4), n_supports=0, **attributes)
    attributes |= {"coefficients": numbers(12), "classlabels_ints": [0, 1, 2]}
    x = random(9, 4)
    scores = x @ np.float32(numbers(12)).reshape(3, 4).T + np.float32(0.5)
    check_ml("SVMClassifier", [x], [scores.argmax(1), scores], outputs=2, **attributes)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, one_class):
    attributes = {"kernel_type": kernel, "kernel_params": [0.1, 0.5, 4.0], "one_class": one_class}
    attributes |= {"n_supports": 35, "support_vectors": numbers(105), "coefficients": numbers(35)}
    check_ml("SVMRegressor", [random(50, 3)], rho=[0.25], **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "others", "depth"), [(1, 1, 1), (203, 77, 13), (4, 32, 0), (0, 3, 2)])
@pytest.mark.parametrize("constant", [(), (1,)])
def test_distances_between_points_far_from_the_origin(dtype, rows, others, depth, constant):
    a, b = random(rows, depth, dtype=dtype) + 1000, random(others, depth, dtype=dtype, seed=1) + 1000
    squared = np.square(a[:, None] - b).sum(-1)
    for metric, expected in {"sqeuclidean": squared, "euclidean": np.sqrt(squared)}.items():
        check_node(
            "CDist", [a, b], domain="com.microsoft", metric=metric, constant=constant, expected=[expected]
        )


def test_encoders():
    check_ml(
        "CategoryMapper", [words("b", "?", "a")], cats_strings=["a", "b"], cats_int64s=[7, 9], default_int64=3
    )
    check_ml("CategoryMapper", [np.array([[9, 8]])], cats_strings=["a", "b"], cats_int64s=[7, 9])
    check_ml("LabelEncoder", [words("b", "?")], [np.array([1, -1])], ml_opset=1, classes_strings=["a", "b"])
    check_ml(
        "LabelEncoder", [np.array([0, 2])], [words("a", "_Unused")], ml_opset=1, classes_strings=["a", "b"]
    )
    check_ml("OneHotEncoder", [words("b", "?", "a").reshape(3, 1)], cats_strings=["a", "b"])
    x = np.array([2.5, np.nan, 1e300, -4])
    check_ml("OneHotEncoder", [x], [np.float32([[0, 1], [0, 0], [0, 0], [1, 0]])], cats_int64s=[-4, 2])


def test_label_encoder_keys():
    attributes = {
        "keys_floats": [np.nan, 0.0, 1.5, 1.5],
        "values_strings": list("nzab"),
        "default_string": "?",
    }
    check_ml("LabelEncoder", [np.float32([-np.nan, -0.0, 1.5, 2])], [words(*"nzb?")], **attributes)
    keys, values = np.array([2**53, 2**53 + 1]), np.int16([1, 2])
    attributes = {
        "keys_tensor": numpy_helper.from_array(keys),
        "values_tensor": numpy_helper.from_array(values),
    }
    check_ml("LabelEncoder", [keys + 1], [np.int16([2, -1])], ml_opset=4, **attributes)


@pytest.mark.parametrize("labels", [{"classlabels_strings": ["b", "a"]}, {"classlabels_int64s": [5, 2]}])
def test_zip_map(labels):
    model, _ = node_model("ZipMap", [random(1, 2)], domain=ML, symbolic=True, **labels)
    loaded, (keys,) = session(model), labels.values()
    for x in (random(3, 2), random(0, 2), random(1, 2)):
        assert loaded.run(None, {"x0": x}) == [[dict(zip(keys, row, strict=True)) for row in x.tolist()]]


@pytest.mark.parametrize(
    ("declared", "node", "value", "expected"),
    [
        (
            "string, float",
            'DictVectorizer <string_vocabulary = ["a", "b", "a"]>',
            {"a": 2, "?": 1},
            np.float32([2, 0, 2]),
        ),
        ("int64, string", "DictVectorizer <int64_vocabulary = [3, 4]>", {4: "x"}, words("", "x")),
        ("int64, double", "DictVectorizer <int64_vocabulary = [3]>", {}, np.zeros(1)),
        ("int64, float", "CastMap", {9: 1.5, -2: 3}, np.float32([3, 1.5])),
        ("int64, string", 'CastMap <cast_to = "TO_INT64">', {1: "-12", 0: "7"}, np.array([7, -12])),
        (
            "int64, string",
            'CastMap <map_form = "SPARSE", max_map = 3>',
            {1: "1e2", 5: "1"},
            np.float32([0, 100, 0]),
        ),
        ("int64, float", 'CastMap <cast_to = "TO_STRING">', {0: 1.5}, words("1.500000")),
    ],
)
def test_maps_to_tensors(declared, node, value, expected):
    model = parse(f"g (map({declared}) m) => (y) {{ y = ai.onnx.ml.{node} (m) }}")
    check(model, {"m": value}, expected=[expected[None]])


def test_no_rows():
    attributes = {"coefficients": numbers(6), "intercepts": numbers(2), "classlabels_strings": ["a", "b"]}
    outputs = run_node("LinearClassifier", [random(0, 3)], domain=ML, outputs=2, **attributes)
    assert_same(outputs, [words(), random(0, 2)])


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("Scaler", {"scale": [1.0, 2.0]}, "2 parameters for 3 columns"),
        ("Imputer", {"imputed_value_int64s": [1]}, "no imputed values for float"),
        ("LinearRegressor", {"coefficients": numbers(4)}, "takes 4 features"),
        ("LinearRegressor", {"coefficients": numbers(3), "targets": 2}, "do not make 2 vectors"),
        ("LinearClassifier", {"coefficients": numbers(3), "outputs": 2}, "exactly one of"),
        (
            "SVMRegressor",
            {"coefficients": [1.0], "n_supports": 2, "support_vectors": numbers(6), "rho": [0.0]},
            "1 coefficients for 2",
        ),
        (
            "SVMClassifier",
            {"classlabels_ints": [0, 1], "vectors_per_class": [2, -1], "outputs": 2},
            "cannot have -1",
        ),
        ("ZipMap", {"classlabels_int64s": [1]}, "1 labels for 3 columns"),
        ("OneHotEncoder", {"cats_int64s": [50], "zeros": 0}, "none of the categories"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "cannot be looked up"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys but 2 values"),
        ("DictVectorizer", {"int64_vocabulary": [1]}, "must be a map"),
        ("FeatureVectorizer", {"inputdimensions": [1, 2]}, "dimensions for 2"),
    ],
)
def test_bad_models(op, attributes, message):
    with pytest.raises(Exception, match=message):
        run_node(op, [random(2, 3)], domain=ML, **attributes)


@pytest.mark.parametrize("index", [-1, 3])
def test_a_column_that_does_not_exist(index):
    with pytest.raises(Exception, match="outside the 3 columns"):
        run_node("ArrayFeatureExtractor", [random(2, 3), np.array([index])], domain=ML)
