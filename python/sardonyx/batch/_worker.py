"""`Worker`."""

import logging
import operator
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sardonyx._conversion import Array
from sardonyx._options import SessionOptions
from sardonyx._providers import Providers
from sardonyx._session import InferenceSession
from sardonyx.batch._inputs import quoted
from sardonyx.batch._scoring import BadRowError, Run, Scorer, to_column
from sardonyx.batch._shared_model import SharedModel
from sardonyx.capi.onnxruntime_pybind11_state import InvalidArgument

DEFAULT_ROWS_PER_RUN = 32


class Worker:
    """Loads a model once, and adds its outputs to each batch of rows that it is called with.

    `inputs` gives the column, or the columns, of inputs that are not named like theirs, and `constants` the
    value of inputs that are the same for all rows. `outputs` picks outputs and names their columns.
    `row_by_row` is for a model without a batch axis: each row runs alone, and keeps its outputs whole.
    A model that may mix the rows of a batch gets one row at a time, unless `mix_rows` is set.
    `id_column` is quoted in the error for a bad row.
    """

    def __init__(
        self,
        model: str | bytes | os.PathLike[str] | SharedModel,
        *,
        inputs: Mapping[str, str | Sequence[str]] | None = None,
        outputs: Mapping[str, str] | None = None,
        constants: Mapping[str, Any] | None = None,
        rows_per_run: int = DEFAULT_ROWS_PER_RUN,
        row_by_row: bool = False,
        mix_rows: bool = False,
        null_as_nan: bool = False,
        id_column: str | None = None,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
    ) -> None:
        if operator.index(rows_per_run) < 1:
            raise ValueError(f"rows_per_run must be 1 or more; got {rows_per_run}.")
        threads = None if sess_options and sess_options.intra_op_num_threads > 0 else _share_of_cpus()
        if isinstance(model, SharedModel):
            model, sess_options = model._fetch(sess_options)
        self.session = InferenceSession(model, sess_options, providers, intra_threads=threads)
        self._scorer = Scorer(
            self.session,
            inputs or {},
            outputs or {},
            constants or {},
            rows_per_run,
            row_by_row,
            null_as_nan,
            mix_rows,
        )
        self._id_column = id_column
        if reason := self._scorer.trace.mixing:
            logging.getLogger("sardonyx.batch").warning(
                "Each row runs alone, since %s. --mix-rows, or mix_rows=True, runs whole batches anyway.",
                reason,
            )

    @property
    def rows_per_run(self) -> int:
        """The most rows that share a run."""
        return self._scorer.rows_per_run

    def __call__(self, batch: Any) -> Any:
        """Takes a dict of arrays or a `pyarrow.Table`, and returns the same kind."""
        if isinstance(batch, Mapping):
            return self._score_arrays(batch)
        if "pyarrow" in sys.modules and isinstance(batch, sys.modules["pyarrow"].Table):
            return self._score_table(batch)
        raise TypeError(
            f"A batch is a dict of arrays or a pyarrow.Table; got {type(batch).__name__}. "
            "Give map_batches batch_format='pyarrow'."
        )

    def _score_arrays(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        columns = {name: _as_column(batch[name]) for name in self._needed_columns(list(batch))}
        if len(lengths := set(map(len, columns.values()))) > 1:
            raise InvalidArgument(f"The columns {quoted(list(columns))} differ in length: {sorted(lengths)}.")
        if lengths == {0}:
            return dict(batch)
        runs = self._score(columns, batch)
        return {
            **batch,
            **{name: to_column(runs, at) for at, name in enumerate(self._scorer.outputs.values())},
        }

    def _score_table(self, table: Any) -> Any:
        from sardonyx.batch import _arrow

        needed = self._needed_columns(table.column_names)
        if not table.num_rows:
            return table
        runs = self._score({name: _arrow.to_numpy(table[name]) for name in needed}, table)
        for at, (output, name) in enumerate(self._scorer.outputs.items()):
            table = table.append_column(name, _arrow.to_column(runs, at, self._scorer.output_types[output]))
        return table

    def _needed_columns(self, names: list[str]) -> list[str]:
        self._scorer.check_columns(names)
        for output, column in self._scorer.outputs.items():
            if column in names:
                raise InvalidArgument(
                    f"The data already has a column '{column}'. Give output '{output}' another column."
                )
        if self._id_column is not None and self._id_column not in names:
            raise InvalidArgument(f"id_column is '{self._id_column}', but the data has {quoted(names)}.")
        return [column for each in self._scorer.inputs for column in each.columns]

    def _score(self, columns: Mapping[str, Array], batch: Any) -> list[Run]:
        try:
            return self._scorer.score(columns)
        except BadRowError as error:
            if self._id_column is None:
                raise
            label = f"{self._id_column} {batch[self._id_column][error.position]}"
            raise BadRowError(error.position, error.reason, label) from None


def _as_column(values: Any) -> Array:
    if np.ma.is_masked(values):
        values = values.tolist()  # With None for what is masked.
    return np.fromiter(values, object) if isinstance(values, list | tuple) else np.asarray(values)


def _share_of_cpus() -> int | None:
    """The whole CPUs that Ray has set aside for this process; None outside a Ray worker."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized() or ray.get_runtime_context().worker.mode != ray.WORKER_MODE:
        return None
    return max(int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)), 1)
