"""Serves where Microsoft's package is missing: of its tools for transformers, those used for inference."""
