"""scikit-learn pipelines."""

from zoo.exports import Export
from zoo.inputs import tables, text
from zoo.workload import BREADTH, COVERAGE, Workload

WORKLOADS = (
    Workload(
        "random-forest",
        "Random forest, 200 trees, 512 rows",
        BREADTH | COVERAGE,
        Export("classical.random_forest"),
        lambda: [tables.unseen_rows(tables.digits(), 512)],
    ),
    Workload(
        "gradient-boosting",
        "Gradient boosting, 100 trees, 512 rows",
        COVERAGE,
        Export("classical.gradient_boosting"),
        lambda: [tables.unseen_rows(tables.digits(), 512)],
    ),
    Workload(
        "pca-svm",
        "Scaler, PCA and kernel SVM",
        COVERAGE,
        Export("classical.pca_svm"),
        lambda: [tables.unseen_rows(tables.breast_cancer())],
    ),
    Workload(
        "nearest-neighbors",
        "Scaler and nearest neighbours",
        COVERAGE,
        Export("classical.nearest_neighbors"),
        lambda: [tables.unseen_rows(tables.wine())],
    ),
    Workload(
        "mixed-columns",
        "Imputer, one-hot encoder and logistic regression",
        COVERAGE,
        Export("classical.mixed_columns"),
        lambda: [tables.wine_records(slice(1, None, 2))],
    ),
    Workload(
        "tfidf",
        "TF-IDF and logistic regression",
        COVERAGE,
        Export("classical.tfidf"),
        lambda: [text.string_column([*text.SENTENCES, *text.PASSAGE.split(". ")])],
    ),
)
