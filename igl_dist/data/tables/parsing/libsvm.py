"""LIBSVM and SVMlight files: a target, then `index:value` for each value that is not 0."""

import io
from pathlib import Path

from igl_dist.data import files
from igl_dist.data.cells import NumberCells
from igl_dist.data.dataset import Dataset, Fitting, Reading
from igl_dist.data.tables.parsing.charsets import read_text
from igl_dist.data.tables.sparse import SparseRows
from igl_dist.data.tables.table import column_name
from igl_dist.errors import InputError

TARGET = "the number that leads each line"


class IndexedRows(SparseRows):
    def candidates(self, fitting: Fitting) -> list[str]:
        """A file that counts from 1 has no first column to speak of."""
        absent = column_name(0) if not self.matrix.indptr[1] else None
        return [name for name in super().candidates(fitting) if name != absent]


def open_libsvm(path: Path, reading: Reading) -> Dataset:
    from sklearn.datasets import load_svmlight_file

    if reading.meter and reading.target and reading.target.column != TARGET:
        raise InputError(
            f"{path} is a LIBSVM file, but the model was not trained on one, so its indices name no columns"
        )
    if reading.options.target not in (None, TARGET):
        raise InputError(f"{path} is a LIBSVM file, whose target is {TARGET}; leave out --target")
    content = read_text(path, reading.options.encoding, [])
    with files.reading(path, ValueError, OverflowError):
        # Files count from 0 or from 1, and a part of one cannot tell which. So no index is ever shifted.
        matrix, targets = load_svmlight_file(io.BytesIO(content), zero_based=True)
    # A file is only as wide as its highest index.
    matrix.resize(len(targets), getattr(reading.meter, "array_columns", 0) or matrix.shape[1])
    data = IndexedRows(str(path), matrix, reading, NumberCells(targets) if reading.labelled else None)
    data.target_column, data.how = TARGET, "LIBSVM; index 0 is column1, index 1 is column2, and so on"
    return data
