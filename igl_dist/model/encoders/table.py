"""Tables: numbers, categories and free text. Measurements follow one another column by column."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from igl_dist.model.encoders.numbers import MISSING, Decimals, Knots, increasing, quantile_byte
from igl_dist.model.encoders.stored import PRESENT, Stored
from igl_dist.model.encoders.text import KEY_BITS, Role, Rules, terms_in_passes
from igl_dist.wording import counted

# A rank is a quantile too, as fine as that of a number with this many knots.
RANK_KNOTS = 129


class NumberColumn(Stored):
    """Reads fixed-point integers. Measures the quantile if it has knots, then whether it is missing."""

    type: Literal["number"] = "number"
    name: str
    decimals: Decimals
    knots: Knots
    fill: int = Field(0, ge=0, le=255)  # the quantile byte of a missing value
    flags_missing: bool = False
    date: bool = False  # the cells are ISO dates, and the number is days since 1970

    def knot_counts(self) -> list[int]:
        return [len(self.knots)] * bool(self.knots) + [0] * self.flags_missing

    def names(self) -> list[str]:
        return [self.name] * bool(self.knots) + [f"{self.name} is missing"] * self.flags_missing

    def spell(self, value: float) -> str:
        """A value of this column, for people."""
        if not self.date:
            return f"{value:.6g}"
        if self.knots and abs(self.knots[-1]) <= 2 * 10**self.decimals:  # times without a date
            return "{:02}:{:02}".format(*divmod(round(value * 1440), 60))
        return str(np.datetime64(int(value), "D"))

    def measure(self, values: NDArray[np.int32], out: NDArray[np.uint8]) -> None:
        missing = values == MISSING
        if self.knots:
            out[:, 0] = np.where(missing, np.uint8(self.fill), quantile_byte(values, self.knots))
        if self.flags_missing:
            out[:, -1] = missing * np.uint8(PRESENT)

    def keep(self, used: NDArray[np.bool_]) -> Self:
        knots = self.knots if used[0] else ()
        return self.model_copy(
            update={"knots": knots, "flags_missing": self.flags_missing and bool(used[-1])}
        )


class CategoryColumn(Stored):
    """Reads an index into `values`, or -1 for any other value. Measures the presence of each value."""

    type: Literal["category"] = "category"
    name: str
    values: tuple[str, ...]  # "" stands for a missing value
    # The values before those that the network does not read were dropped. Only warnings need them.
    usual: tuple[str, ...] = Field((), exclude=True)

    def seen(self) -> tuple[str, ...]:
        """The values that nearly all of training had, if they are known."""
        return self.usual

    def knot_counts(self) -> list[int]:
        return [0] * len(self.values)

    def names(self) -> list[str]:
        return [f"{self.name} = {value}" if value else f"{self.name} is missing" for value in self.values]

    def measure(self, indices: NDArray[np.int32], out: NDArray[np.uint8]) -> None:
        known = np.flatnonzero(indices >= 0)
        out[known, indices[known]] = PRESENT

    def keep(self, used: NDArray[np.bool_]) -> "CategoryColumn":
        return self.model_copy(update={"values": _chosen(self.values, used)})


class RankedColumn(CategoryColumn):
    """A category of many values. Measures the presence of the first few, then its byte in each rank."""

    type: Literal["ranked"] = "ranked"  # type: ignore[assignment]
    presences: int = Field(ge=0)
    # Each has a byte for each value, and a last one for any other.
    ranks: tuple[tuple[Annotated[int, Field(ge=0, le=255)], ...], ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.presences > len(self.values) or any(len(rank) != len(self.values) + 1 for rank in self.ranks):
            raise ValueError("each presence needs a value, and each rank a byte for each value and one more")
        return self

    def seen(self) -> tuple[str, ...]:
        return self.values

    def table(self) -> NDArray[np.uint8]:
        """[values + 1, ranks]"""
        return np.stack([np.frombuffer(bytes(rank), np.uint8) for rank in self.ranks], axis=1)

    def knot_counts(self) -> list[int]:
        return [0] * self.presences + [RANK_KNOTS] * len(self.ranks)

    def names(self) -> list[str]:
        ranks = [f"{self.name}, rank {place + 1}" for place in range(len(self.ranks))]
        return super().names()[: self.presences] + ranks

    def measure(self, indices: NDArray[np.int32], out: NDArray[np.uint8]) -> None:
        super().measure(np.where(indices < self.presences, indices, -1), out)
        out[:, self.presences :] = self.table()[indices]

    def keep(self, used: NDArray[np.bool_]) -> CategoryColumn:
        present = np.flatnonzero(used[: self.presences]).tolist()
        ranks = _chosen(self.ranks, used[self.presences :])
        if not ranks:
            return CategoryColumn(name=self.name, values=tuple(self.values[place] for place in present))
        order = [*present, *np.delete(np.arange(len(self.values)), present).tolist()]
        return RankedColumn(
            name=self.name,
            values=tuple(self.values[place] for place in order),
            presences=len(present),
            ranks=tuple(tuple(rank[place] for place in [*order, -1]) for rank in ranks),
        )


class TextColumn(Stored):
    """Reads strings. Measures the presence of each key."""

    type: Literal["text"] = "text"
    name: str
    rules: Rules
    stem: int = Field(ge=0)
    keys: Annotated[tuple[Annotated[int, Field(ge=0, lt=1 << KEY_BITS)], ...], AfterValidator(increasing)]
    terms: tuple[str, ...]  # how each key was spelt in training; only for people to read

    @model_validator(mode="after")
    def _check(self) -> Self:
        firsts = increasing(tuple(first for first, _, _ in self.rules))
        if firsts[:1] != (0,) or self.rules[0][1] != Role.SEPARATOR or len(self.terms) != len(self.keys):
            raise ValueError("the text rules must start with separators, and each key needs its term")
        return self

    def knot_counts(self) -> list[int]:
        return [0] * len(self.keys)

    def names(self) -> list[str]:
        return [f'{self.name} has "{term}"' for term in self.terms]

    def measure(self, texts: Sequence[str], out: NDArray[np.uint8]) -> None:
        keys = np.array(self.keys, np.uint32)
        for terms in terms_in_passes(texts, self.rules, self.stem):
            places = np.minimum(np.searchsorted(keys, terms.keys), len(keys) - 1)
            found = keys[places] == terms.keys
            out[terms.rows[found], places[found]] = PRESENT

    def keep(self, used: NDArray[np.bool_]) -> Self:
        return self.model_copy(update={"keys": _chosen(self.keys, used), "terms": _chosen(self.terms, used)})


Column = NumberColumn | CategoryColumn | RankedColumn | TextColumn


class TableMeter(Stored):
    """Reads a list with one entry for each of `columns`."""

    kind: Literal["table"] = "table"
    columns: tuple[Annotated[Column, Field(discriminator="type")], ...] = Field(min_length=1)
    # The training table's columns, which name those of a table that has no header. An array has a count.
    header: tuple[str, ...] = ()
    array_columns: int = Field(0, ge=0)

    @property
    def measurements(self) -> int:
        return len(self.knot_counts())

    def knot_counts(self) -> list[int]:
        """For each measurement; 0 where it is a presence."""
        return [count for column in self.columns for count in column.knot_counts()]

    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.names()]

    def spans(self) -> list[slice]:
        """Each column's measurements."""
        edges = np.cumsum([0, *(len(column.knot_counts()) for column in self.columns)]).tolist()
        return list(map(slice, edges, edges[1:]))

    def measure(self, inputs: Sequence[Any]) -> NDArray[np.uint8]:
        out = np.zeros((len(inputs[0]), self.measurements), np.uint8)
        for column, cells, span in zip(self.columns, inputs, self.spans(), strict=True):
            if span.start < span.stop:
                column.measure(cells, out[:, span])
        return out

    def keep(self, used: NDArray[np.bool_]) -> tuple[Self, NDArray[np.bool_]]:
        """A meter of just the used measurements, and which of the present ones it has."""
        parts = ((column, used[span]) for column, span in zip(self.columns, self.spans(), strict=True))
        columns = tuple(column.keep(part) for column, part in parts if part.any())
        return self.model_copy(update={"columns": columns}), used

    def describe(self) -> str:
        return f"{counted(len(self.columns), 'column')} of a table"


def _chosen(items: tuple[Any, ...], used: NDArray[np.bool_]) -> tuple[Any, ...]:
    return tuple(item for item, wanted in zip(items, used, strict=True) if wanted)
