"""Weka's ARFF files."""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from igl_dist.data import files, limits
from igl_dist.data.cells import spell, tidy
from igl_dist.data.dataset import Reading
from igl_dist.data.strings import string_array
from igl_dist.data.tables.parsing.charsets import read_text
from igl_dist.data.tables.parsing.grids import Grid, tabulate
from igl_dist.data.tables.table import Table
from igl_dist.errors import InputError

# liac-arff knows no dates, and cuts the decimals off an `integer`, which to Weka is any number.
ATTRIBUTE_TYPE = r"""(?im)^([ \t]*@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)%s\b.*"""
KEYWORD = re.compile(r"(?im)^[ \t]*(@relation|@attribute)[ \t]+")


def read_arff(path: Path, reading: Reading) -> Table:
    import arff

    notes: list[str] = []
    text = KEYWORD.sub(r"\1 ", read_text(path, reading.options.encoding, notes).decode())
    if re.search(ATTRIBUTE_TYPE % "relational", text):
        raise InputError(f"{path} has a relational attribute, which is a table in a cell; flatten it")
    text = re.sub(
        ATTRIBUTE_TYPE % "integer", r"\1numeric", re.sub(ATTRIBUTE_TYPE % "date", r"\1string", text)
    )
    with files.reading(path, arff.ArffException, ValueError):
        content = arff.loads(text)
    attributes, rows = content["attributes"], content["data"]
    limits.check(path, len(attributes), limits.MAX_COLUMNS, "columns")
    if not rows:
        raise InputError(f"{path} has a header but no rows of data")
    columns = [pa.chunked_array([string_array(map(spell, cells))]) for cells in zip(*rows, strict=True)]
    grid = Grid(path, [name for name, _ in attributes], columns, 0, how=["ARFF"])
    nominal = frozenset(tidy(name) for name, kind in attributes if isinstance(kind, list))
    return replace(tabulate(grid, reading, notes), declared=nominal)
