"""Text encoders and decoders."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from zoo.export.pytorch import BATCH, TOKENS, Axes, Call, causal_mask, export_dynamo, export_traced
from zoo.inputs.text import BERT, GPT2, MPNET, SMOLLM2, T5

PAST: Axes = {0: "batch", 2: "past"}
PRESENT: Axes = {0: "batch", 2: "total"}
IDS_AND_MASK = ("input_ids", "attention_mask")


def bert_base(path: Path) -> None:
    _encoder(BERT, path, export_traced)


def minilm_dynamo(path: Path) -> None:
    _encoder("sentence-transformers/all-MiniLM-L6-v2", path, export_dynamo)


def minilm_pooled(path: Path) -> None:
    _sentence_embedder("sentence-transformers/all-MiniLM-L6-v2", path)


def mpnet_pooled(path: Path) -> None:
    _sentence_embedder(MPNET, path)


def distilbert_classifier(path: Path) -> None:
    _classifier("distilbert/distilbert-base-uncased-finetuned-sst-2-english", path, IDS_AND_MASK)


def reranker(path: Path) -> None:
    _classifier("cross-encoder/ms-marco-MiniLM-L6-v2", path, [*IDS_AND_MASK, "token_type_ids"])


def gpt2(path: Path) -> None:
    _decoder(GPT2, path)


def smollm2(path: Path) -> None:
    _decoder(SMOLLM2, path)


def t5_small(path: Path) -> None:
    """The encoder and the decoder in one graph, without a cache."""
    model = transformers.T5ForConditionalGeneration.from_pretrained(T5)
    call = Call(model, lambda ids, mask, decoded: model(ids, mask, decoded, use_cache=False).logits)
    target: Axes = {0: "batch", 1: "target"}
    inputs = {"input_ids": TOKENS, "attention_mask": TOKENS, "decoder_input_ids": target}
    example = {name: np.ones((2, 7), np.int64) for name in inputs}
    export_traced(call, path, example, inputs, {"logits": target})


def _encoder(repository: str, path: Path, export: Callable[..., None]) -> None:
    model = transformers.BertModel.from_pretrained(repository, add_pooling_layer=False)
    call = Call(model, lambda ids, mask, types: model(ids, mask, types).last_hidden_state)
    _export_on_tokens(call, path, [*IDS_AND_MASK, "token_type_ids"], {"last_hidden_state": TOKENS}, export)


def _sentence_embedder(repository: str, path: Path) -> None:
    """With the pooling and the normalisation of sentence-transformers in the graph."""
    model = transformers.AutoModel.from_pretrained(repository, add_pooling_layer=False)

    def embed(ids: Any, mask: Any) -> Any:
        tokens = model(ids, mask).last_hidden_state
        weights = mask.unsqueeze(-1).expand(tokens.size()).to(tokens.dtype)
        return torch.nn.functional.normalize((tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9))

    _export_on_tokens(Call(model, embed), path, IDS_AND_MASK, {"sentence_embedding": BATCH})


def _classifier(repository: str, path: Path, inputs: Sequence[str]) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repository)
    _export_on_tokens(Call(model, lambda *tokens: model(*tokens).logits), path, inputs, {"logits": BATCH})


def _export_on_tokens(
    call: Call,
    path: Path,
    inputs: Sequence[str],
    outputs: Mapping[str, Axes],
    export: Callable[..., None] = export_traced,
) -> None:
    example = {name: np.ones((2, 7), np.int64) for name in inputs}
    export(call, path, example, dict.fromkeys(inputs, TOKENS), outputs)


def _decoder(repository: str, path: Path) -> None:
    """One graph for the prompt and for each later token, with the inputs and outputs of an Optimum export."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        repository, attn_implementation="eager", dtype=torch.float32
    )

    def step(ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        result = model(
            input_ids=ids,
            attention_mask=causal_mask(ids.shape[1], mask),
            position_ids=positions,
            past_key_values=transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True))),
        )
        return result.logits, *(tensor for layer in result.past_key_values for tensor in layer)

    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    past_shape = (2, heads, 4, config.hidden_size // config.num_attention_heads)
    slots = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    example = {
        "input_ids": np.ones((2, 3), np.int64),
        "attention_mask": np.ones((2, 7), np.int64),
        "position_ids": np.ones((2, 3), np.int64),
        **{f"past_key_values.{slot}": np.zeros(past_shape, np.float32) for slot in slots},
    }
    inputs = {
        "input_ids": TOKENS,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": TOKENS,
        **{f"past_key_values.{slot}": PAST for slot in slots},
    }
    outputs = {"logits": TOKENS, **{f"present.{slot}": PRESENT for slot in slots}}
    export_traced(Call(model, step), path, example, inputs, outputs)
