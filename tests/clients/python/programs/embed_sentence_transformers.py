import sys

import optimum.onnxruntime.modeling  # noqa: F401  Its slow import is no part of the work.
from reporting import report
from sentence_transformers import SentenceTransformer


def embed(**options):
    options = {"file_name": "onnx/model.onnx", **options}
    model = SentenceTransformer(sys.argv[1], backend="onnx", model_kwargs=options)
    return model.encode(sys.argv[2:], batch_size=16, normalize_embeddings=True)


report(lambda: {"embeddings": embed(), "through_io_binding": embed(use_io_binding=True)})
