import sys

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from reporting import report


def work():
    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, specific_model_path=sys.argv[1])
    return {"embeddings": list(model.embed(sys.argv[2:], batch_size=16))}


report(work)
