"""Tokenisers, image operators and a Python operator of onnxruntime-extensions.

Arguments: MINILM BERT_VOCABULARY GPT2_VOCABULARY GPT2_MERGES SENTENCEPIECE_MODEL PICTURE SENTENCE...
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxruntime_extensions as extensions
from onnxruntime_extensions.tools import pre_post_processing as steps
from reporting import report

minilm, bert_vocabulary, gpt2_vocabulary, gpt2_merges, pieces, picture = map(Path, sys.argv[1:7])
sentences = sys.argv[7:]


@extensions.onnx_op(op_type="Shout", inputs=[extensions.PyOp.dt_string], outputs=[extensions.PyOp.dt_string])
def shout(texts):
    return np.array([text.upper() for text in texts])


def operator(name, **attributes):
    return extensions.OrtPyFunction.from_customop(name, **attributes)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(extensions.get_library_path())
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def shout_all():
    text = """<ir_version: 8, opset_import: ["": 18, "ai.onnx.contrib": 1]>
        shout (string[n] texts) => (string[n] loud) { loud = ai.onnx.contrib.Shout(texts) }"""
    return session_of(onnx.parser.parse_model(text)).run(None, {"texts": np.array(sentences)})[0]


def embed_from_text():
    """MiniLM with its tokeniser in the graph."""
    pipeline = steps.PrePostProcessor(
        [steps.create_named_value("text", onnx.TensorProto.STRING, [1, "count"])], 18
    )
    words = bert_vocabulary.read_text(encoding="utf-8").splitlines()
    parameters = steps.TokenizerParam({word: i for i, word in enumerate(words)}, do_lower_case=True)
    pipeline.add_pre_processing([steps.BertTokenizer(parameters)])
    session = session_of(pipeline.run(onnx.load(minilm)))
    return [session.run(None, {"text": np.array([[text]])})[0][0].mean(0) for text in sentences]


def shrink_picture():
    """From a file's bytes, through a model that pools, to another file's bytes."""
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 18]> pool (float[1, 3, 64, 64] x) => (float[1, 3, 32, 32] y) {
            y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x) }"""
    )
    pipeline = steps.PrePostProcessor(
        [steps.create_named_value("file", onnx.TensorProto.UINT8, ["size"])], 18
    )
    pipeline.add_pre_processing(
        [
            steps.ConvertImageToBGR(),
            steps.CenterCrop(64, 64),
            steps.ChannelsLastToChannelsFirst(),
            steps.ImageBytesToFloat(),
            steps.Unsqueeze([0]),
        ]
    )
    pipeline.add_post_processing(
        [
            steps.Squeeze([0]),
            steps.Transpose([1, 2, 0]),
            steps.FloatToImageBytes(),
            steps.ConvertBGRToImage("png"),
        ]
    )
    return session_of(pipeline.run(model)).run(None, {"file": np.fromfile(picture, np.uint8)})[0]


def work():
    gpt2 = operator("GPT2Tokenizer", vocab=gpt2_vocabulary.read_bytes(), merges=gpt2_merges.read_bytes())
    sentencepiece = operator("SentencepieceTokenizer", model=pieces.read_bytes())
    ids, mask = gpt2(sentences)
    settings = [np.int64([0]), np.float32([0]), *(np.array([False]) for _ in range(4))]
    piece_ids, starts, *_ = sentencepiece(np.array(sentences), *settings)
    return {
        "gpt2_ids": ids,
        "gpt2_mask": mask,
        "piece_ids": piece_ids,
        "piece_starts": starts,
        "shouted": shout_all(),
        "embeddings": embed_from_text(),
        "picture": shrink_picture(),
    }


report(work)
