"""Where a table starts in a sheet of cells, and whether its first row names the columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from igl_dist.data.cells import tidy
from igl_dist.data.dataset import Reading
from igl_dist.data.strings import MISSING_WORDS
from igl_dist.data.tables.table import USUAL_TARGETS, column_name

HEAD_ROWS = 200
MAX_PREAMBLE_ROWS = 30
MAX_TITLE_ROWS = 3
MAX_NAME_LENGTH = 80
MAX_UNIT_LENGTH = 16
# A number as people and loggers write it, a date or a time. `400nm` is more likely a name.
NUMERIC = re.compile(
    r"""(\w+[ ]?[:=][ ]?)? [(\[]? [-+\u2212]? ([$£¥\u20a0-\u20bf]\s?)?
        [\d.,]*\d ([\d.,']|\s(?=\d{3}))*+ ([eE][-+]?\d+)? (\s?[%$£¥\u20a0-\u20bf])? [)\];]?
    | -?[\d.,]*\d[.,]\d+ [ ]?[^\d\s_]{1,5}
    | \d{4}-\d\d-\d\d.* | \d\d?:\d\d[\d:.]* ([ ]?[AaPp][Mm])?""",
    re.VERBOSE,
)
BRACKETED = re.compile(r"\[.*\]|\(.*\)")

Row = Sequence[str]


@dataclass(frozen=True)
class Start:
    names: list[str] | None
    skipped: int  # rows above the first row of data
    units: bool = False

    def describe(self, above: int) -> list[str]:
        if self.names is None:
            return ["no header", f"data from row {above + self.skipped + 1}"]
        header = above + self.skipped - self.units
        return [f"header in row {header}", *[f"row {header + 1} passed over as units"] * self.units]


def is_blank(row: Row) -> bool:
    """Also true of the fence around a table that was copied from Markdown."""
    text = "".join(row).strip()
    return not text or (text.startswith("```") and len(text) < 12)


def find_start(head: Sequence[Row], reading: Reading) -> Start:
    """`head` is the sheet's first rows, of which at least one is not blank."""
    rows = {number: [cell.strip() for cell in row] for number, row in enumerate(head) if not is_blank(row)}
    numbers = list(rows)
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    full = max(filled[number] for number in numbers[len(numbers) // 2 :])

    def below(number: int) -> list[Row]:
        return [rows[later] for later in numbers if later > number]

    def familiar(number: int) -> int:
        return _count_known(rows[number], below(number), known)

    # Titles, export details and group names fill fewer cells than the header under them. A title that has
    # commas may fill as many; then the header has names that we know, or stands after a gap.
    known = _known_names(reading)
    first = next(number for number in numbers if 2 * filled[number] > full)
    for place, number in enumerate(numbers[:MAX_PREAMBLE_ROWS]):
        above = max((filled[earlier] for earlier in numbers[:place]), default=0)
        if filled[number] > above:
            if above < full and _names_columns(rows[number], below(number), known):
                first = number
        elif filled[number] >= full and place <= MAX_TITLE_ROWS:
            set_apart = number - 1 not in rows and not any(map(NUMERIC.fullmatch, rows[number]))
            usual = set_apart and _names_columns(rows[number], below(number), set(USUAL_TARGETS))
            commented = rows[first][0].startswith("#") and _names_columns(rows[number], below(number), known)
            if familiar(number) > familiar(first) or ((usual or commented) and not familiar(first)):
                first = number
    named = reading.options.header
    if named is None:
        named = _is_header(rows[first], below(first), reading)
    if named:
        has_units = first + 1 in rows and _gives_units(rows[first + 1], below(first + 1))
        return Start(rows[first], first + 1 + has_units, has_units)
    # Sparse rows of data are not titles.
    while first - 1 in rows and (filled[first - 1] > 1 or any(map(NUMERIC.fullmatch, rows[first - 1]))):
        first -= 1
    # Nor are empty rows, which get predictions.
    return Start(None, 0 if first == numbers[0] else first)


def _known_names(reading: Reading) -> set[str]:
    options = reading.options
    given = [
        options.target,
        options.group,
        options.weight,
        *options.ignore,
        *getattr(reading.meter, "header", ()),
    ]
    return {tidy(name) for name in given if name}


def _columns(row: Row, body: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each cell of `row` that has a value, and the values under it."""

    def present(cell: str) -> bool:
        return cell.lower() not in MISSING_WORDS

    return [
        (cell, [other[place] for other in body if place < len(other) and present(other[place])])
        for place, cell in enumerate(row)
        if present(cell)
    ]


def _count_known(row: Row, body: Sequence[Row], known: set[str]) -> int:
    """Known names in `row`. A word that recurs below is a value, and a small number is a position."""
    return sum(
        tidy(cell) in known
        and sum(other[place : place + 1] == [cell] for other in body) <= 1
        and not (cell.isdecimal() and int(cell) <= len(row))
        for place, cell in enumerate(row)
    )


def _names_columns(row: Row, body: Sequence[Row], known: set[str]) -> bool:
    """Whether `row` holds a name that we know of, or words above most of the columns of numbers."""
    if _count_known(row, body, known):
        return True
    worded = [
        # `400.5 nm` is a name above bare numbers.
        not NUMERIC.fullmatch(cell) or (cell[-1].isalpha() and not values[0][-1].isalpha())
        for cell, values in _columns(row, body)
        if _are_numbers(values)
    ]
    return 2 * sum(worded) > len(worded) or worded[-1:] == [True]


def _gives_units(row: Row, body: Sequence[Row]) -> bool:
    """Whether `row` has only dashes, or only short words that stand above columns of numbers."""
    if {cell.strip("-:") for cell in row} == {""}:
        return True
    columns = _columns(row, body)
    above_numbers = [_are_numbers(values) for _, values in columns]
    return (len(row) > 1 and any(above_numbers)) and all(
        len(cell) <= MAX_UNIT_LENGTH
        and not re.match(r"\W*\d(?!/|0\^)", cell)  # but 1/s
        and not NUMERIC.fullmatch(cell)
        and (numeric or (BRACKETED.fullmatch(cell) and cell not in values))
        for (cell, values), numeric in zip(columns, above_numbers, strict=True)
    )


def _are_numbers(values: list[str]) -> bool:
    return sum(bool(NUMERIC.fullmatch(value)) for value in values) >= 0.8 * len(values) > 0


def _is_header(row: Row, body: Sequence[Row], reading: Reading) -> bool:
    if _names_columns(row, body, _known_names(reading)):
        return True
    trained_on = getattr(reading.meter, "header", ())
    cells = [tidy(cell) for cell in row if cell]
    if len(cells) > 2 and cells in (list(trained_on), [str(place) for place in range(len(cells))]):
        return True
    if reading.meter and all(name == column_name(place) for place, name in enumerate(trained_on)):
        return False
    columns = _columns(row, body)
    if any(NUMERIC.fullmatch(cell) for cell, _ in columns):
        # Wavelengths or years can be names; a label that never comes again gives them away.
        return any(
            not NUMERIC.fullmatch(cell) and cell not in values and len(values) >= 30 * len(set(values)) > 0
            for cell, values in columns
        )
    return not any(cell in values or len(cell) > MAX_NAME_LENGTH for cell, values in columns)
