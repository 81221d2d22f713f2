"""The benchmark of language models: `make bench-language`."""
