import sys

import chromadb
from reporting import report


def work():
    documents = sys.argv[1:]
    collection = chromadb.EphemeralClient().create_collection("documents")
    collection.add(ids=list(map(str, range(len(documents)))), documents=documents)
    found = collection.query(query_texts=documents[:1], n_results=3)
    return {"nearest": found["ids"][0], "embeddings": collection.get(include=["embeddings"])["embeddings"]}


report(work)
