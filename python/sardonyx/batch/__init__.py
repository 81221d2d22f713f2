"""Scores batches of rows, in Ray Data's `map_batches` or anywhere else."""

from sardonyx.batch._scoring import BadRowError
from sardonyx.batch._shared_model import SharedModel
from sardonyx.batch._worker import Worker

__all__ = ["BadRowError", "SharedModel", "Worker"]
