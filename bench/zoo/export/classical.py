"""scikit-learn pipelines, trained here in a few seconds and converted by skl2onnx."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from zoo.inputs import tables
from zoo.inputs.text import SENTENCES, SENTENCES_BY_TOPIC

PROBABILITIES_AS_TENSOR = {"zipmap": False}


def random_forest(path: Path) -> None:
    forest = RandomForestClassifier(n_estimators=200, random_state=0)
    _fit_and_save(forest, tables.digits(), path, PROBABILITIES_AS_TENSOR)


def gradient_boosting(path: Path) -> None:
    _fit_and_save(GradientBoostingRegressor(random_state=0), tables.digits(), path, {})


def pca_svm(path: Path) -> None:
    pipeline = make_pipeline(StandardScaler(), PCA(10, random_state=0), SVC(probability=True, random_state=0))
    _fit_and_save(pipeline, tables.breast_cancer(), path, PROBABILITIES_AS_TENSOR)


def nearest_neighbors(path: Path) -> None:
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier(weights="distance"))
    _fit_and_save(pipeline, tables.wine(), path, PROBABILITIES_AS_TENSOR)


def mixed_columns(path: Path) -> None:
    """Keeps skl2onnx's default output, a dictionary of probabilities for each row."""
    rows = slice(None, None, 2)
    records = tables.wine_records(rows)
    width = records["measurements"].shape[1]
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(range(width))), (OneHotEncoder(), [width])
    )
    pipeline = make_pipeline(columns, LogisticRegression())
    pipeline.fit(np.hstack(list(records.values())), tables.wine()[1][rows])
    inputs = {"measurements": FloatTensorType([None, width]), "strength": StringTensorType([None, 1])}
    _save(pipeline, inputs, path, {})


def tfidf(path: Path) -> None:
    vectorizer = TfidfVectorizer(ngram_range=(1, 2))
    pipeline = make_pipeline(vectorizer, LogisticRegression(C=100))
    pipeline.fit(SENTENCES, [topic for topic, sentences in SENTENCES_BY_TOPIC.items() for _ in sentences])
    # ONNX Runtime fails on a machine without the default locale, en_US.UTF-8.
    options = {id(vectorizer): {"locale": "C"}, LogisticRegression: PROBABILITIES_AS_TENSOR}
    _save(pipeline, {"text": StringTensorType([None, 1])}, path, options)


def _fit_and_save(model: Any, table: tables.Table, path: Path, options: dict[Any, Any]) -> None:
    features, targets = tables.training_rows(table)
    inputs = {"features": FloatTensorType([None, features.shape[1]])}
    _save(model.fit(features, targets), inputs, path, options)


def _save(model: Any, inputs: dict[str, Any], path: Path, options: dict[Any, Any]) -> None:
    onnx.save(convert_sklearn(model, path.stem, list(inputs.items()), options=options), path)
