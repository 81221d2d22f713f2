"""Pulls the image that a Containerfile describes from a registry, or builds it and pushes it there."""


class ImageError(Exception):
    """The tool cannot go on. The message names the cause and the remedy."""
