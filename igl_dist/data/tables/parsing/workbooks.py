"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from igl_dist.data import files, limits
from igl_dist.data.cells import spell
from igl_dist.data.dataset import Reading
from igl_dist.data.tables.parsing.grids import find_grid, tabulate
from igl_dist.data.tables.parsing.splitting import Block
from igl_dist.data.tables.table import Table
from igl_dist.data.targets import listing
from igl_dist.errors import InputError

CELL_ADDRESS = re.compile(rb'c r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')


def read_workbook(path: Path, reading: Reading) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    notes: list[str] = []
    if zipfile.is_zipfile(path):
        files.check_archive(path)
        _check_extent(path)
    with files.reading(path, CalamineError), path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
        names, wanted = workbook.sheet_names, reading.options.sheet
        if wanted is not None and wanted not in names:
            raise InputError(f"{path} has no sheet {wanted!r}; it has {listing(names)}")
        sheets = [workbook.get_sheet_by_name(name) for name in ([wanted] if wanted else names)]
        sheets = [sheet for sheet in sheets if sheet.height]
        if not sheets:
            raise InputError(f"{path} is empty")
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        if len(sheets) > 1:
            notes.append(f"{path} has several sheets; {sheet.name!r}, the largest, was read (see data.sheet)")
        rows = sheet.to_python(skip_empty_area=True)
    texts = ([spell(row[place]) for row in rows] for place in range(len(rows[0])))
    block = Block(np.arange(len(rows)), [pa.chunked_array([cells], pa.string()) for cells in texts])
    grid = find_grid(path, [block], reading, None, (sheet.start or (0, 0))[0])
    grid.how.insert(0, f"the sheet {sheet.name!r}")
    return tabulate(grid, reading, notes)


def _check_extent(path: Path) -> None:
    """The reader makes a dense array, so one value in a far corner would take all memory."""
    with files.reading(path, RuntimeError), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                rows, last = 0, b""
                for address in CELL_ADDRESS.finditer(archive.read(name)):
                    rows, last = max(rows, int(address[2])), max(last, address[1].rjust(3, b"@"))
                columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(last[::-1]))
                limits.check(path, rows * columns, limits.MAX_SHEET_CELLS, "cells up to its last value")
