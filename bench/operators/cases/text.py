"""Operators on strings."""

from collections.abc import Iterator
from typing import Any

from onnx import TensorProto

from operators.case import Case, op
from operators.operands import (
    const,
    given,
    texts,
    vocabulary,
    whole,
)


def tfidf(pool: list[Any], longest: int) -> dict[str, Any]:
    """Attributes that count each item of the pool, and with `longest` at 2 also each pair in it."""
    return {
        "pool_strings" if isinstance(pool[0], str) else "pool_int64s": pool * longest,
        "ngram_counts": [0, len(pool)][:longest],
        "ngram_indexes": list(range(len(pool) + len(pool) // 2 * (longest - 1))),
        "min_gram_length": 1,
        "max_gram_length": longest,
        "max_skip_count": 0,
        "mode": "TF",
    }


def cases() -> Iterator[Case]:
    for pattern, operand in [
        (r"[a-z]+", texts(2000)),
        (r"[\w.]+@\w+\.(com|org)", texts(2000)),
        (r"[a-z ]*", texts(50, words=300)),
        (r".*(free|winner|prize).*", texts(50, words=300)),
        (r"(?i).*\bab\w*\b.*", texts(200, words=30)),
    ]:
        yield op("RegexFullMatch", operand, pattern=pattern)
    yield op("StringConcat", texts(2000), texts(2000))
    yield op("StringConcat", texts(200, words=50), const(given("query: ", object)))
    yield op("StringSplit", texts(100, words=40), outputs=2)
    yield op("StringSplit", texts(1000, words=3), delimiter=" ", outputs=2)
    yield op("StringNormalizer", texts(2000), case_change_action="UPPER", locale="C")
    yield op("StringNormalizer", texts(2000), stopwords=vocabulary(100), is_case_sensitive=1, locale="C")
    yield op("Equal", texts(2000), texts(2000))
    yield op("Gather", const(texts(1000)), whole(2000, high=1000))
    yield op("Concat", texts(1000, 1), texts(1000, 1), axis=1)
    yield op("Unique", texts(2000), outputs=4)
    yield op("Cast", whole(2000, high=100000), to=TensorProto.STRING, note="to text")
    yield op("Cast", given([str(i / 8) for i in range(2000)], object), to=TensorProto.FLOAT)
    yield op("TfIdfVectorizer", texts(32, 100), **tfidf(vocabulary(1000), 1))
    yield op("TfIdfVectorizer", texts(32, 100), **tfidf(vocabulary(1000), 2))
    yield op("TfIdfVectorizer", whole(32, 100, high=1000), **tfidf(list(range(1000)), 2))
    marks: dict[str, Any] = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    yield op("ms.Tokenizer", texts(50, words=40), tokenexp="[a-zA-Z0-9_]+", **marks)
    yield op("ms.Tokenizer", texts(50, words=40), separators=[" ", ",", r"\."], **marks)
    yield op("ms.MurmurHash3", texts(2000))
