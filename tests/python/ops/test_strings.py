import itertools
import unicodedata

import numpy as np
import pytest

from support import check_node, node_model, peer, run_node, session

MICROSOFT = "com.microsoft"
SENTENCES = ["The quick,  brown fox; a b", "", "naïve café ünï 日本語 x1_y", " ,; ", "line\nbreak abab"]


def words(*items):
    return np.array(items, object)


def test_concatenation_broadcasts():
    a, b = words("a", "", "é" * 40).reshape(3, 1), words("1", "22")
    check_node("StringConcat", [a, b], expected=[a + b])


@pytest.mark.parametrize("delimiter", [None, " ", "ab"])
@pytest.mark.parametrize("limit", [-1, 0, 2])
def test_split_as_python_does(delimiter, limit):
    texts = [*SENTENCES, "\u3000wide\u00a0space "]
    rows = [(text if delimiter else text.strip()).split(delimiter, limit) for text in texts]
    padded = np.array(list(itertools.zip_longest(*rows, fillvalue="")), object).T
    attributes = {"delimiter": delimiter} | ({"maxsplit": limit} if limit >= 0 else {})
    expected = [padded, np.array([len(row) for row in rows])]
    check_node("StringSplit", [words(*texts)], outputs=2, expected=expected, **attributes)


@pytest.mark.parametrize("change", [str.lower, str.upper])
def test_case_of_every_letter(change):
    # Later versions of Unicode add letters, so these are the ones that every Python agrees on.
    def is_old(letters):
        return len(letters) == 1 and unicodedata.ucd_3_2_0.category(letters) not in ("Cn", "Cs")

    letters = [c for c in map(chr, range(1, 0x10500)) if is_old(c) and is_old(change(c))]
    (changed,) = run_node(
        "StringNormalizer", [words("".join(letters))], case_change_action=change.__name__.upper()
    )
    assert changed[0] == "".join(map(change, letters))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"stopwords": ["été"]}, ["", "Straße"]),
        ({"stopwords": ["été"], "is_case_sensitive": 1}, ["ÉTÉ", "", "Straße"]),
        ({"stopwords": ["été", "", "straße"]}, [""]),
        ({"case_change_action": "UPPER", "locale": "xx_NOWHERE"}, ["ÉTÉ", "ÉTÉ", "", "STRAßE"]),
    ],
)
def test_normalizer(attributes, expected):
    x = words("ÉTÉ", "été", "", "Straße")[None]
    check_node("StringNormalizer", [x], expected=[words(*expected)[None]], **attributes)


def test_a_locale_with_other_letter_pairs_is_refused():
    with pytest.raises(Exception, match="the locale 'tr_TR' is not supported"):
        run_node("StringNormalizer", [words("I")], case_change_action="LOWER", locale="tr_TR")


PATTERNS = r"""
    a  a*  a+b?  (a|b)*1  (ab|a)(b1|)  a{2}  a{1,2}b{0,}  (a?){2,3}b  (a*)*b  (|a)+  a*?b+?  a{,2}  (a{0})b
    .  .*  (?s).+  [^a]+  [a-bé]*  []a]  [a\-]+  [\d\s]+  \w+\W  \D\S  [[:alpha:]]+  [[:^alpha:]1]*  é+.
    ^a$  a^b  (?m)a$\n^b  \Aa*\z  .*\b.*  a\B.  \ba\b.*  (?i)A+É  (?i:A)b  a(?i)B|É  (?i)[^A]+  (?i)(?-i)A
    \x61\x{e9}  \141\n?  \Qa-\E+  (?P<n>a)(?:b)?  a||  [^\n]{3}  \-+
"""


@pytest.mark.parametrize("pattern", ["", *PATTERNS.split()])
def test_patterns_match_as_in_re2(pattern):
    texts = words(*("".join(t) for n in range(4) for t in itertools.product("abA1é- \n", repeat=n)))
    check_node("RegexFullMatch", [texts], pattern=pattern, expected=peer)


@pytest.mark.parametrize("pattern", [*"ksiµσωåßθ\u212a\u017f\u0130\u0131ς", "[a-z]", "[^a-z]"])  # noqa: RUF001
def test_letters_with_several_forms_fold_as_in_re2(pattern):
    texts = words(*"kK\u212asS\u017fiI\u0130\u0131µμ\u039cσςΣωΩ\u2126åÅ\u212bßẞθΘϑϴ")  # noqa: RUF001
    check_node("RegexFullMatch", [texts], pattern=f"(?i){pattern}", expected=peer)


def test_matching_takes_linear_time_and_no_stack():
    texts = words("a" * 300_000, "a" * 300_000 + "b")
    check_node("RegexFullMatch", [texts], pattern="(a|aa|a*)*b", expected=[np.array([False, True])])


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a", "unmatched"),
        ("a)", "unmatched"),
        ("[a", "ends too early"),
        ("a\\", "ends too early"),
        ("*a", "repeats nothing"),
        ("a**", "repeats a repetition"),
        ("a{3,2}", "in order"),
        ("a{1001}", "at most 1000"),
        ("(a{1000}){1000}", "too large"),
        ("(" * 1000, "nest too deeply"),
        ("[b-a]", "backwards"),
        ("[[:nope:]]", "unknown class"),
        (r"(a)\1", "backreferences"),
        ("(?=a)", "lookaround"),
        (r"\pL", "Unicode classes"),
        (r"\x{110000}", "hexadecimal"),
        (r"\y", "unknown escape"),
        (b"\xff", "not valid UTF-8"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_patterns_that_are_refused(pattern, message):
    with pytest.raises(Exception, match=message):
        run_node("RegexFullMatch", [words("a")], pattern=pattern)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": "a|ab|abab|[^ ]", "mincharnum": 2},
        {"tokenexp": "[^ ]+", "mincharnum": 4},
        {"tokenexp": "."},
        {"tokenexp": "absent"},
        {"separators": [""]},
        {"separators": [" ", "[,;]", "ab"]},
        {"separators": [r"\s+"], "mincharnum": 3},
    ],
)
def test_tokenizer(mark, attributes):
    attributes = {"mark": mark, "pad_value": "#", "mincharnum": 1} | attributes
    check_node("Tokenizer", [words(*SENTENCES)[None]], domain=MICROSOFT, expected=peer, **attributes)


def test_a_token_pattern_that_matches_nothing_still_advances():
    attributes = {"mark": 0, "pad_value": "", "mincharnum": 1, "tokenexp": "a*"}
    check_node("Tokenizer", [words("éaab")], domain=MICROSOFT, expected=[words(["aa"])], **attributes)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64, object])
@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(dtype, positive):
    x = words(*SENTENCES, "a", "ab", "abc") if dtype is object else np.array([0, 3, 2**31 - 1], dtype)
    check_node("MurmurHash3", [x], domain=MICROSOFT, seed=42, positive=positive, expected=peer)


def ngrams(**changes):
    pool = [3, 0, *(1, 1, 0, 2, 2, 3), *(0, 1, 2, 1, 1, 1)]
    attributes = {"pool_int64s": pool, "ngram_counts": [0, 2, 8], "ngram_indexes": [6, 0, 1, 5, 3, 2, 4]}
    return (
        attributes | {"mode": "TF", "min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 0} | changes
    )


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skip"), [(1, 1, 2), (1, 3, 0), (2, 3, 2), (1, 2, 50)])
@pytest.mark.parametrize("shape", [(30,), (70, 20), (2, 0)])
def test_ngram_counts(mode, shortest, longest, skip, shape):
    x = np.random.default_rng(0).integers(5, size=shape)
    attributes = ngrams(mode=mode, min_gram_length=shortest, max_gram_length=longest, max_skip_count=skip)
    attributes["weights"] = [0.5 + i for i in range(7)]
    check_node("TfIdfVectorizer", [x], expected=peer, **attributes)
    attributes["pool_strings"] = [str(token) for token in attributes.pop("pool_int64s")]
    check_node("TfIdfVectorizer", [x.astype(str).astype(object)], expected=peer, **attributes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ngram_counts": [0, 3, 8]}, "no list of 2-grams"),
        ({"ngram_counts": [0, 2, 99]}, "no list of"),
        ({"ngram_indexes": [0]}, "more n-grams than indexes"),
        ({"ngram_indexes": [-1]}, "index -1"),
        ({"weights": [1.0], "mode": "IDF"}, "1 weights for 7 n-grams"),
        ({"min_gram_length": 0}, "cannot count"),
    ],
)
def test_bad_ngram_tables(changes, message):
    with pytest.raises(Exception, match=message):
        run_node("TfIdfVectorizer", [np.arange(4)], **ngrams(**changes))


def random_pattern(rng, depth=0):
    def piece():
        if rng.random() < 0.2:
            return rng.choice(["^", "$", r"\b", r"\B", "(?m:^)", "(?m:$)"])
        atoms = ["a", "b", "é", ".", r"\w", r"\s", "[^a]", "[b-ü]", r"\n", "(?i:A)"]
        atom = (
            f"({random_pattern(rng, depth + 1)})" if depth < 2 and rng.random() < 0.25 else rng.choice(atoms)
        )
        return atom + rng.choice(["", "", "*", "+", "?", "{1,2}"])

    return "|".join("".join(piece() for _ in range(rng.integers(1, 4))) for _ in range(rng.integers(1, 3)))


def test_random_patterns_match_as_in_re2():
    rng = np.random.default_rng(0)
    texts = words(*("".join(each) for n in range(5) for each in itertools.product("abé \n", repeat=n)))
    for _ in range(60):
        model, feed = node_model("RegexFullMatch", [texts], pattern=random_pattern(rng))
        np.testing.assert_array_equal(session(model).run(None, feed), peer(model, feed), err_msg=str(model))


def test_a_pattern_with_too_many_states_for_a_table():
    texts = ["".join(row) for row in np.random.default_rng(0).choice(["a", "b"], (50, 60))]
    expected = [np.array([text[-31] == "a" for text in texts])]
    check_node("RegexFullMatch", [words(*texts)], pattern="[ab]*a[ab]{30}", expected=expected)
