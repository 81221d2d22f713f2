"""Text encoders and decoders, and magika, which reads a file's bytes as tokens."""

from collections.abc import Callable

from zoo.built import SMOLLM2_INT4
from zoo.exports import Export
from zoo.hub import HubFile
from zoo.inputs import decoding, files, text
from zoo.wheels import MAGIKA
from zoo.workload import BREADTH, CORE, COVERAGE, HEADLINE, PADDED, Feed, Workload

MINILM = HubFile(text.MINILM, "onnx/model.onnx")
GPT2 = Export("language.gpt2")
GPT2_FP16 = Export("variants.gpt2_fp16", GPT2)
SMOLLM2_TRACED = Export("variants.smollm2_int4", Export("language.smollm2"))
HALF_PRECISION = "float16 resolves 1e-3, and runtimes differ in which values they keep in float32."


def _passage(length: int, repository: str = text.MINILM) -> Callable[[], list[Feed]]:
    return lambda: [text.bert_passage(repository, length)]


def _words_to_tag() -> list[Feed]:
    return [{"input_ids": text.passage_tokens(text.BERT, 128)}]


WORKLOADS = (
    Workload("minilm-128", "MiniLM-L6, 128 tokens", CORE | HEADLINE, MINILM, _passage(128)),
    Workload("minilm-16", "MiniLM-L6, 16 tokens", HEADLINE, MINILM, _passage(16)),
    Workload(
        "minilm-int8",
        "MiniLM-L6 dynamic int8, 128 tokens",
        HEADLINE | COVERAGE,
        HubFile(text.MINILM, "onnx/model_quantized.onnx"),
        _passage(128),
        tolerance=0.15,
        tolerance_reason="Each product rounds its input to 8 bits, and one flipped rounding spreads: "
        "changing the last bit of the float weights moves ONNX Runtime's own result by up to 0.07.",
    ),
    Workload(
        "minilm-fp16",
        "MiniLM-L6 float16, 128 tokens",
        BREADTH | COVERAGE,
        Export("variants.minilm_fp16", MINILM),
        _passage(128),
        tolerance=5e-3,
        tolerance_reason=HALF_PRECISION,
    ),
    Workload(
        "minilm-int4",
        "MiniLM-L6 int4, 128 tokens",
        COVERAGE,
        Export("variants.minilm_int4", MINILM),
        _passage(128),
    ),
    Workload(
        "minilm-optimized",
        "MiniLM-L6 transformer-optimised, 128 tokens",
        COVERAGE,
        Export("variants.minilm_optimized", MINILM),
        _passage(128),
    ),
    Workload(
        "minilm-dynamo",
        "MiniLM-L6 from torch.export, 128 tokens",
        COVERAGE,
        Export("language.minilm_dynamo"),
        _passage(128),
    ),
    Workload(
        "bert-base",
        "BERT-base, 128 tokens",
        HEADLINE | COVERAGE,
        Export("language.bert_base"),
        _passage(128, text.BERT),
    ),
    Workload(
        "distilbert",
        "DistilBERT classifier, 128 tokens",
        BREADTH,
        Export("language.distilbert_classifier"),
        lambda: [text.without_types(text.bert_passage(text.BERT, 128))],
    ),
    Workload(
        "mpnet",
        "MPNet embeddings of 12 sentences",
        BREADTH,
        Export("language.mpnet_pooled"),
        lambda: [text.sentence_batch(text.MPNET, text.SENTENCES)],
    ),
    Workload(
        "minilm-padded",
        "Mean-pooled MiniLM-L6, 8 x 128 tokens, 60% padding",
        PADDED,
        Export("language.minilm_pooled"),
        lambda: [text.without_types(text.ragged_passages(text.MINILM, (128, 20, 64, 33, 12, 78, 47, 28)))],
    ),
    Workload(
        "reranker",
        "MiniLM-L6 reranker, 12 pairs",
        PADDED,
        Export("language.reranker"),
        lambda: [text.question_and_answers(text.MINILM, "Which planet is the largest?", text.SENTENCES)],
    ),
    Workload(
        "minilm-chromadb",
        "MiniLM-L6 as chromadb calls it, 12 tokens padded to 256, with `session.skip_padding`",
        PADDED,
        MINILM,
        lambda: [text.ragged_passages(text.MINILM, [12], padded_to=256)],
        skips_padding=True,
    ),
    Workload(
        "gpt2",
        "GPT-2, one token after 255",
        HEADLINE | COVERAGE,
        GPT2,
        lambda: [decoding.one_token_after(GPT2, text.GPT2, 255)],
    ),
    Workload(
        "gpt2-fp16",
        "GPT-2 float16, one token after 255",
        COVERAGE,
        GPT2_FP16,
        lambda: [decoding.one_token_after(GPT2_FP16, text.GPT2, 255)],
        tolerance=5e-3,
        tolerance_reason=HALF_PRECISION,
    ),
    Workload(
        "smollm2-int4",
        "SmolLM2-135M int4, one token after 255",
        BREADTH,
        SMOLLM2_INT4,
        lambda: [decoding.one_token_after(SMOLLM2_INT4, text.SMOLLM2, 255)],
        tolerance=0.1,
        tolerance_reason="Each product rounds its input to 8 bits, and one flipped rounding spreads. The "
        "tests also compare perplexities.",
    ),
    Workload(
        "smollm2-traced",
        "SmolLM2-135M int4 with attention spelled out, one token after 255",
        COVERAGE,
        SMOLLM2_TRACED,
        lambda: [decoding.one_token_after(SMOLLM2_TRACED, text.SMOLLM2, 255)],
    ),
    Workload(
        "t5-small",
        "T5-small, encoder and decoder",
        BREADTH | COVERAGE,
        Export("language.t5_small"),
        lambda: [text.translation(["Jupiter is the largest planet."], "Jupiter ist der größte")],
    ),
    Workload(
        "lstm-tagger",
        "Bidirectional LSTM, 128 tokens (random weights)",
        BREADTH,
        Export("recurrent.lstm_tagger"),
        _words_to_tag,
    ),
    Workload(
        "gru-tagger",
        "Bidirectional GRU, 128 tokens (random weights)",
        BREADTH,
        Export("recurrent.gru_tagger"),
        _words_to_tag,
    ),
    Workload(
        "magika",
        "magika",
        CORE | HEADLINE,
        MAGIKA.file("magika/models/standard_v3_3/model.onnx"),
        lambda: [files.magika_feed([files.sample("python")])],
    ),
)
