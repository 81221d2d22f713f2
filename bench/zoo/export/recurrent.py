"""Recurrent networks."""

from pathlib import Path

import numpy as np
import torch

from zoo.export.pytorch import TOKENS, Call, export_traced

VOCABULARY, WIDTH, TAGS = 30_522, 256, 17


def lstm_tagger(path: Path) -> None:
    _tagger(torch.nn.LSTM, path)


def gru_tagger(path: Path) -> None:
    _tagger(torch.nn.GRU, path)


def _tagger(recurrence: type, path: Path) -> None:
    """Two bidirectional layers over BERT's vocabulary, with a tag for every token."""
    torch.manual_seed(0)
    embed = torch.nn.Embedding(VOCABULARY, WIDTH)
    recur = recurrence(WIDTH, WIDTH, num_layers=2, bidirectional=True, batch_first=True)
    classify = torch.nn.Linear(2 * WIDTH, TAGS)
    call = Call(torch.nn.ModuleList([embed, recur, classify]), lambda ids: classify(recur(embed(ids))[0]))
    example = {"input_ids": np.ones((1, 7), np.int64)}
    export_traced(call, path, example, {"input_ids": TOKENS}, {"logits": TOKENS})
