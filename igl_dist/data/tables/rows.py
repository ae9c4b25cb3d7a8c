"""A table whose rows are the samples: the type of each column, and its cells as the meter reads them."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.data.cells import Cells, NumberCells, Rows
from igl_dist.data.dataset import BYTES_PER_PASS, Dataset, Fitting, Reading, Selection, as_rows
from igl_dist.data.fitting import fit_decimals, fit_knots, fit_text, words_per_text
from igl_dist.data.tables.categories import FEW_VALUES, Ranking, fit_presences, fit_ranks, order_misleads
from igl_dist.data.tables.doubts import doubts_of_type
from igl_dist.data.tables.matching import match_columns
from igl_dist.data.tables.measuring import measure_numbers
from igl_dist.data.tables.table import Table, column_name
from igl_dist.data.tables.tails import telling_cuts, with_cuts
from igl_dist.data.tables.threads import each, threads_for
from igl_dist.data.targets import FEW_CLASSES, listing, match, rows_with_targets
from igl_dist.errors import InputError
from igl_dist.model.encoders.numbers import MAX_VALUE, MISSING, fixed_point, quantile_byte
from igl_dist.model.encoders.stored import PRESENT
from igl_dist.model.encoders.table import CategoryColumn, Column, NumberColumn, RankedColumn, TableMeter

ColumnType = Literal["number", "date", "category", "text"]

FITTING_CELLS = 20_000_000
TYPING_ROWS = 5000
MAX_CATEGORIES = 256
# Categories and words take a byte in every row, so a long table gets fewer of them.
PRESENCE_BYTES = 1 << 30
MIN_PRESENCES = 16
# Of `model.max_bytes`, for the ranks of all columns.
RANKS_SHARE = 0.25
# The tails of numbers are searched in up to this many rows.
TAIL_ROWS = 1 << 19
# With more distinct values than this beyond the largest integer, a number gets fewer decimals.
MAX_SATURATED = 8
# Such as `id`, `order_id` and `PassengerId`, and what pandas calls an index that it has read back.
IDENTIFIER_NAME = re.compile(r"(?i:(.*[ _.-])?id|index|row|unnamed: 0(\.\d+)?|#|no\.?)|.*[a-z]I[dD]")
# In fewer rows, any column may fail to repeat by chance.
MIN_IDENTIFIED_ROWS = 20
MIN_TYPING_VALUES = 50
TIME_NAME = re.compile(r"(?i)^(t|ts|ms|seconds?)$|time")
# In a log, most labels last at least this many rows.
MIN_STRETCH = 16


def column_type(cells: Cells) -> ColumnType:
    """A few bad cells leave a column of numbers one of numbers, so that they are reported, not hidden."""
    numbers = cells.numbers()
    if not numbers.bad.any() and not numbers.unit:
        return "number"
    codes, texts = cells.distinct()
    if numbers.unit.isalpha() and len(texts) <= FEW_CLASSES and 3 * len(texts) <= len(cells):
        return "category"  # as in 3G, 4G, 5G
    written = numbers.bad.sum() + np.isfinite(numbers.values).sum()
    # As in 0, 1, 2, "3+".
    graded = len(texts) <= FEW_CLASSES and numbers.bad.sum() >= 3 * len(np.unique(codes[numbers.bad])) > 0
    if numbers.bad.sum() <= max(written // 10, written >= 5) and not graded:
        return "number"
    if cells.dates().bad.sum() <= written // 10:
        return "date"
    words = words_per_text(texts[:1000])
    many, rarely_repeated = len(texts) > 12, 5 * len(texts) > len(cells)
    prose = (many or rarely_repeated) if words >= 4 else (words >= 1.8 and many and rarely_repeated)
    return "text" if prose else "category"


def read_times(table: Table, wanted: str, kind: ColumnType | None = None) -> NDArray[np.float64]:
    """The column given to --time, as numbers or days."""
    name, rows = table.require(wanted, "given to --time"), np.arange(table.rows)
    kind = kind or column_type(table.columns[name])
    if kind not in ("number", "date"):
        raise InputError(
            f"{table.name}, column {name!r}: --time needs numbers, or dates like 2024-01-31, "
            f"not {table.columns[name].text(0)!r:.60}"
        )
    times = table.numbers(name, rows, kind == "date").astype(np.float64)
    if len(empty := np.flatnonzero(~np.isfinite(times))):
        raise InputError(f"{table.where(int(empty[0]))}, column {name!r}: --time needs a time in every row")
    return times


class TableRows(Dataset):
    def __init__(self, table: Table, reading: Reading, truth: Cells | None = None) -> None:
        """`truth` is for labels that come beside the table."""
        reading.expect(table.name, "table")
        options, target = reading.options, None
        if isinstance(reading.meter, TableMeter) and reading.target:
            target = reading.target.column
            table = match_columns(table, reading.meter, target)
        elif truth is None or options.target is not None:
            target = table.target(options)
        if truth is None and reading.labelled and target is not None:
            truth = table.truth(target)
        if (
            truth is not None
            and (kept := rows_with_targets(table.name, truth, reading, table.notes)) is not None
        ):
            table, truth = table.take(kept), truth.take(kept)
        super().__init__(table.name, table.rows, truth)
        self.table, self.target_column, self.notes, self.how = table, target, table.notes, table.how
        if options.detailed and target in table.declared:
            self.task = "classify"
        self._rankings: dict[str, Ranking] = {}
        if options.group is not None and reading.meter is None:
            self.groups = table.columns[table.require(options.group, "given to --group")].distinct()[0]
        if options.time is not None and reading.meter is None:
            self.times = read_times(table, options.time)
        self.fitting_rows = min(self.fitting_rows, max(TYPING_ROWS, FITTING_CELLS // len(table.columns)))

    def where(self, row: int) -> str:
        return self.table.where(row)

    def kept(self, names: Sequence[str]) -> dict[str, list[str]]:
        return self.table.written(names)

    def fingerprint(self) -> str:
        return self.table.fingerprint()

    def candidates(self, fitting: Fitting) -> list[str]:
        return self.table.features(fitting.options, self.target_column)

    def fit_meter(self, fitting: Fitting) -> TableMeter:
        table, options = self.table, fitting.options
        names = self.candidates(fitting)
        if not names:
            raise InputError(f"{self.name} has no column that the model could learn from")
        told: dict[str, ColumnType] = {table.require(name, "in data.texts"): "text" for name in options.texts}
        told |= {table.require(name, "in data.categories"): "category" for name in options.categories}
        if table.from_file and self._resembles_log(names):
            self.notes.append(
                f"{self.name} looks like a sensor log, but each row is read by itself; "
                "--window N reads N rows at a time"
            )
        identifiers = [name for name in names if name not in told and self._identifies_rows(name)]
        if 0 < len(identifiers) < len(names):
            self.notes.append(f"left out, as only numbering or naming the rows: {listing(identifiers)}")
            names = [name for name in names if name not in identifiers]
        types = {name: told.get(name) or self._column_type(name, fitting.rows) for name in names}
        if options.detailed:
            types |= {
                name: "category"
                for name, kind in types.items()
                if name not in told and self._hides_categories(name, kind, fitting)
            }
        for name, kind in types.items():
            if name not in told and name not in table.declared:
                self.notes += doubts_of_type(name, table.columns[name], kind, fitting.rows)
        wordy = sum(kind in ("category", "text") for kind in types.values())
        room = max(MIN_PRESENCES, PRESENCE_BYTES // (self.whole_rows * max(wordy, 1)))

        fit = partial(self._fit_column, types=types, fitting=fitting, room=room)
        # Only numbers go on threads: the other types add notes, whose order must not vary.
        numeric = [name for name, kind in types.items() if kind == "number"]
        ready = dict(
            zip(numeric, each(fit, numeric, threads_for(len(fitting.rows), fitting.backend)), strict=True)
        )
        fitted = [ready.get(name) or fit(name) for name in types]
        columns = [column for column in fitted if column.knot_counts()]
        idle = [column.name for column in fitted if not column.knot_counts()]
        idle = [name for name in idle if name not in self._rankings]  # which have their own notes
        if not self.is_sparse:
            self.notes += self._why_left_out({name: types[name] for name in idle}, fitting.rows)
        if not columns and table.from_file:
            raise InputError(f"{self.name} has no column that the model could learn from")
        # A constant array still gets a model, which predicts from its biases.
        columns = columns or [NumberColumn(name=names[0], decimals=0, knots=(0, 1))]
        if table.named or table.from_file:
            return TableMeter(columns=tuple(columns), header=tuple(table.columns))
        return TableMeter(columns=tuple(columns), array_columns=len(table.columns))

    def _why_left_out(self, idle: dict[str, ColumnType], rows: Rows) -> Iterator[str]:
        narrow = [
            name
            for name, kind in idle.items()
            if kind in ("number", "date")
            and len(np.unique(self.table.numbers(name, rows, kind == "date"))) > 1
        ]
        if narrow:
            yield f"left out, as varying by less than 7 digits, or a time by under 90 s: {listing(narrow)}"
        if others := [name for name in idle if name not in narrow]:
            yield f"left out, as constant or never repeating: {listing(others)}"

    def _resembles_log(self, names: list[str]) -> bool:
        """Whether a clock runs forward while the label stays the same for long stretches."""
        first = np.arange(min(self.rows, TYPING_ROWS))
        clocks = (self.table.columns[name].take(first) for name in names if TIME_NAME.search(name))
        if self.truth is None or not any(map(_runs_forward, clocks)):
            return False
        changes = np.diff(self.truth.distinct()[0]) != 0
        stretches = np.diff(np.flatnonzero(np.r_[True, changes, True]))
        return bool(np.quantile(stretches, 0.25) >= MIN_STRETCH)

    def _identifies_rows(self, name: str) -> bool:
        """A model that read such a column would learn how the file is sorted."""
        table, leading = self.table, name.lower() == column_name(0)
        if not table.named or not (leading or IDENTIFIER_NAME.fullmatch(name)):
            return False
        cells = table.columns[name]
        parsed = cells.numbers()
        values = parsed.values.astype(np.float64)
        if np.isfinite(values).all() and (np.diff(values) == 1).all():
            return True
        if self.rows < MIN_IDENTIFIED_ROWS:
            return False
        if parsed.bad.any():
            return not leading and len(cells.distinct()[1]) == self.rows and bool(cells.dates().bad.any())
        # A lone `column1` had no name, like the index that pandas writes.
        suspect = not leading or (name == column_name(0) and column_name(1) not in table.columns)
        return suspect and bool((values == np.rint(values)).all()) and len(np.unique(values)) == self.rows

    def _column_type(self, name: str, rows: Rows) -> ColumnType:
        sample = self.table.columns[name].take(rows[:TYPING_ROWS])
        kind = column_type(sample)
        if kind == "number" and np.isfinite(sample.numbers().values).sum() < MIN_TYPING_VALUES:
            # The sample of a nearly empty column says too little.
            return column_type(self.table.columns[name].take(rows))
        return kind

    def _hides_categories(self, name: str, kind: ColumnType, fitting: Fitting) -> bool:
        """Whether a column that looks like numbers or text is declared to be codes, or behaves like them."""
        table, cells = self.table, self.table.columns[name]
        if name in table.declared:
            return True
        if kind == "text":  # Short names, which repeat once enough rows are seen.
            codes, texts = cells.take(fitting.rows).distinct()
            new = int(np.count_nonzero(np.bincount(codes) == 1))
            return len(texts) > MAX_CATEGORIES and 10 * new < len(codes) and words_per_text(texts[:1000]) < 4
        if kind != "number" or not table.named or not IDENTIFIER_NAME.fullmatch(name):
            return False
        values = table.numbers(name, fitting.counting.rows).astype(np.float64)
        values = np.where(np.isfinite(values), values, -1)
        if (values != np.rint(values)).any() or not order_misleads(values, fitting.counting):
            return False
        self.notes.append(
            f"column {name!r} is read as categories, since the order of its numbers says little"
        )
        return True

    def _fit_column(self, name: str, types: dict[str, ColumnType], fitting: Fitting, room: int) -> Column:
        options, kind = fitting.options, types[name]
        if kind == "text":
            texts = self.table.columns[name].take(fitting.rows).texts()
            return fit_text(name, texts, fitting.strata, options.stem, min(options.words, room))
        if kind == "category":
            return self._fit_category(name, types, fitting, room)
        # The knots of --time must reach the latest rows, or a second fit could not tell those apart.
        splits = name == self.table.find(options.time or "")
        values = self.table.numbers(
            name, fitting.counting.final_rows if splits else fitting.rows, kind == "date"
        )
        column = fit_number(name, values, options.knots).model_copy(update={"date": kind == "date"})
        graded = len(column.knots) > max(options.knots // 2, 4)
        return (
            self._with_tails(column, values, fitting)
            if options.detailed and graded and not splits
            else column
        )

    def _fit_category(
        self, name: str, types: dict[str, ColumnType], fitting: Fitting, room: int
    ) -> CategoryColumn:
        cells, most = self.table.columns[name], min(MAX_CATEGORIES, room)
        if name not in self._rankings:
            column, repeating = fit_presences(name, cells.take(fitting.rows), most)
            if repeating <= (min(FEW_VALUES, most) if fitting.options.detailed else most):
                return column
            if not fitting.options.detailed:
                self.notes.append(f"column {name!r} has more values than the {most} that are told apart")
                return column
            share = RANKS_SHARE / list(types.values()).count("category")
            table_bytes = fitting.max_bytes and int(fitting.max_bytes * share) + 1
            numbers = (
                (other, self.table.columns[other].numbers().values)
                for other in types
                if types[other] == "number"
            )
            ranking = fit_ranks(name, cells, numbers, fitting.counting, most, table_bytes)
            self._rankings[name] = ranking
            self.notes += [ranking.note] if ranking.note else []
        return self._rankings[name].column

    def _with_tails(self, column: NumberColumn, values: NDArray[Any], fitting: Fitting) -> NumberColumn:
        """`column`, which was fitted on `values`, with knots where the target changes in its tails."""
        counting, most = fitting.counting, fitting.options.knots
        integers = fixed_point(values, column.decimals)
        if len(np.unique(values[np.abs(integers) == MAX_VALUE])) > MAX_SATURATED:
            wider = fit_number(column.name, values, most, fit_decimals(values, 10_000))
            if len(wider.knots) >= len(column.knots):
                column = wider.model_copy(update={"date": column.date})
                integers = fixed_point(values, column.decimals)
        rows, searched = fitting.rows, integers
        wanted = min(TAIL_ROWS, FITTING_CELLS // len(self.table.columns), len(counting.rows))
        if wanted > len(rows):
            rows = counting.rows[np.arange(wanted) * len(counting.rows) // wanted]
            searched = fixed_point(self.table.numbers(column.name, rows, column.date), column.decimals)
        if not (
            cuts := telling_cuts(searched, counting.targets[rows], counting.classes > 0, column.knots, most)
        ):
            return column
        present = np.sort(integers[integers != MISSING])
        knots = with_cuts(present, cuts, most)
        return column.model_copy(update={"knots": knots, "fill": _median_byte(present, knots)})

    def measure_blind(self, meter: Any, rows: Selection, backend: Backend | None) -> NDArray[np.uint8]:
        measurements = self.measure(meter, rows, backend)
        for column, span in zip(meter.columns, meter.spans(), strict=True):
            ranking = self._rankings.get(column.name)
            # A model that is continued brings its own ranks, which were not counted here.
            if isinstance(column, RankedColumn) and ranking and ranking.column == column:
                blind = ranking.blind[as_rows(rows)]
                measurements[:, span.start + column.presences : span.stop] = blind
        return measurements

    def inputs(self, meter: TableMeter, rows: Rows) -> list[Any]:
        return [self._column_input(column, rows) for column in meter.columns]

    def _column_input(self, column: Column, rows: Rows) -> Any:
        if isinstance(column, NumberColumn):
            return fixed_point(self.table.numbers(column.name, rows, column.date), column.decimals)
        cells = self.table.columns[column.name].take(rows)
        if isinstance(column, CategoryColumn):
            codes, texts = cells.distinct()
            return match(texts, column.values)[codes]
        return cells.texts()

    def sample_bytes(self, meter: Any) -> int:
        return int(meter.measurements + 4 * len(meter.columns))

    def measure(self, meter: Any, rows: Selection, backend: Backend | None = None) -> NDArray[np.uint8]:
        """As the meter would, but neighbouring columns of typed numbers go together, and on threads."""
        out = np.zeros((len(rows), meter.measurements), np.uint8)
        spanned = [pair for pair in zip(meter.columns, meter.spans(), strict=True) if pair[0].knot_counts()]
        runs = [list(run) for _, run in groupby(spanned, lambda pair: self._typed(pair[0]) is None)]
        step = max(1, BYTES_PER_PASS // meter.measurements)
        for start in range(0, len(rows), step):
            part, filled = as_rows(rows[start : start + step]), out[start : start + step]
            for run in runs:
                if typed := [(one, values) for one, _ in run if (values := self._typed(one)) is not None]:
                    places = slice(run[0][1].start, run[-1][1].stop)
                    measure_numbers(typed, part, filled[:, places], threads_for(len(part), backend))
                    continue
                for column, span in run:
                    column.measure(self._column_input(column, part), filled[:, span])
        return out

    def _typed(self, column: Column) -> NDArray[Any] | None:
        """All of a column's numbers, if they lie ready in an array."""
        cells = self.table.columns[column.name]
        return cells.values if isinstance(column, NumberColumn) and isinstance(cells, NumberCells) else None


def _runs_forward(cells: Cells) -> bool:
    parsed = cells.dates() if cells.numbers().bad.any() else cells.numbers()
    steps = np.diff(parsed.values.astype(np.float64))
    return bool((steps > 0).any() and (steps >= 0).mean() > 0.9)


def _median_byte(present: NDArray[np.int32], knots: tuple[int, ...]) -> int:
    return int(quantile_byte(present[[len(present) // 2]], knots)[0]) if knots else 0


def fit_number(name: str, values: NDArray[Any], most_knots: int, decimals: int | None = None) -> NumberColumn:
    decimals = fit_decimals(values) if decimals is None else decimals
    if (
        decimals == 0
        and values.dtype.kind in "iub"
        and len(values)
        and (values.min(), values.max()) == (0, 1)
    ):
        fill = PRESENT * int(2 * np.count_nonzero(values) >= len(values))  # A flag needs no sort.
        return NumberColumn(name=name, decimals=0, knots=(0, 1), fill=fill)
    integers = fixed_point(values, decimals)
    present = np.sort(integers[integers != MISSING])
    knots = fit_knots(present, most_knots)
    fill = _median_byte(present, knots)
    flags_missing = 0 < len(present) < len(integers)
    return NumberColumn(name=name, decimals=decimals, knots=knots, fill=fill, flags_missing=flags_missing)
