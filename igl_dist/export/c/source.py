"""Renders a model as C source, from the templates beside this file."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from igl_dist.export import vectors
from igl_dist.export.c import fast, listening, literals, stack
from igl_dist.inference.predictor import Predictor
from igl_dist.model.encoders import frames, spectrum, text
from igl_dist.model.encoders.numbers import MAX_VALUE
from igl_dist.model.encoders.signal import Axis, SignalMeter
from igl_dist.model.encoders.table import CategoryColumn, Column, NumberColumn, TableMeter, TextColumn
from igl_dist.model.packed import constants, decisions, memory
from igl_dist.model.packed import network as packing
from igl_dist.model.packed.forms import AnyLayout
from igl_dist.model.sharing import Sharing

TEMPLATES = Path(__file__).with_name("templates")
# What is built around an export to run it.
HARNESS = Path(__file__).with_name("harness")
# The largest array that avr-gcc takes.
MAX_AVR_BYTES = 32767


@dataclass(frozen=True)
class FixedValue:
    """A regression model's prediction times 10^decimals, as `(offset + unit * score) >> fraction_bits`."""

    decimals: int
    offset: int
    unit: int
    fraction_bits: int = 30

    @classmethod
    def of(cls, model: Predictor) -> "FixedValue":
        """Two decimals finer than one unit of score, unless the largest prediction would not fit 32 bits."""
        network, offset, unit = model.network, Fraction(model.target.offset), Fraction(model.target.unit)
        reach = int(np.abs(network.readout.astype(np.int64)).sum()) * network.graph.scale
        largest = abs(offset) + unit * (reach + abs(int(network.bias[0])) + 1)
        decimals = 2 - math.floor(math.log10(model.target.unit))
        while largest * Fraction(10) ** decimals > 2 * 10**9:
            decimals -= 1
        factor = Fraction(10) ** decimals * 2**cls.fraction_bits
        return cls(decimals, round(offset * factor) + 2 ** (cls.fraction_bits - 1), round(unit * factor))


class CSource:
    def __init__(self, model: Predictor, name: str, packed: constants.Constants | None = None) -> None:
        """`packed` is the small form unless it is given."""
        self.model, self.name = model, name
        self._constants = packed = packed or constants.pack_constants(model.network, model.encoder)
        meter, layout = model.encoder.meter, packed.layout
        self.layout = layout
        self.packed_bytes, self.ram_bytes = len(packed.data), memory.ram_bytes(layout, meter)
        self.state_bytes = memory.state_bytes(layout, meter)
        self.value = FixedValue.of(model) if model.task == "regress" else None
        self._macros = _macros(layout)
        self._macros |= {f"{table.upper()}_AT": offset for table, offset in packed.offsets.items()}
        self._context: dict[str, Any] = {
            "name": name,
            "NAME": name.upper(),
            "digest": model.digest,
            "target": model.target,
            "value": self.value,
            "meter": meter,
            "shades": model.encoder.shades,
            "data": packed.data,
            "fits_avr": len(packed.data) <= MAX_AVR_BYTES,
            "layout": layout,
            "walks": isinstance(layout, decisions.DecisionLayout),
            "fast": fast.TEMPLATES.get(type(layout)),
            "byte_levels": memory.has_byte_levels(layout),
            "offsets": packed.offsets,
            "macros": self._macros,
            "members": memory.state_members(layout, meter),
            "state_bytes": self.state_bytes,
            "ram_bytes": self.ram_bytes,
            "stores_levels": memory.stores_levels(layout, meter),
            "has_quantiles": meter.kind != "image" and not model.network.stack and any(meter.knot_counts()),
            "masked": layout.sharing is not None and layout.scale <= memory.MAX_MASKED_SCALE,
        }
        self._context["branches"] = []
        if layers := model.network.stack:
            self._macros |= stack.macros(layers)
            self._context["branches"] = stack.branch_fields(layers, packed.offsets)
        if layout.sharing:
            self._add_sharing(layout.sharing)
        if isinstance(meter, TableMeter):
            self._add_table(meter)
        elif isinstance(meter, SignalMeter):
            self._add_signal(meter)

    def render(self, template: str, **extra: Any) -> str:
        return _environment().get_template(f"{template}.j2").render(self._context | extra)

    def files(self) -> dict[str, str]:
        """By path in the export's folder, which is also an Arduino library."""
        name = self.name
        files = {
            f"{name}.h": self.render("model.h"),
            f"{name}.c": self.render("model.c"),
            f"{name}_vectors.h": self.render("vectors.h", **self._vectors()),
            f"examples/{name}_main.c": self.render("main.c"),
            f"examples/{name}_check/{name}_check.ino": self.render("sketch.ino"),
            "library.properties": self.render("library.properties"),
        }
        if self.value is None:
            files[f"{name}_labels.c"] = self.render("labels.c")
        if self._context.get("listener"):
            files[f"examples/{name}_listen.c"] = self.render("listen.c")
        return files

    def predictions(self, scores: NDArray[np.int32]) -> NDArray[np.int64]:
        """What the C code returns for these scores."""
        if self.value is None:
            return scores.argmax(axis=1)  # type: ignore[no-any-return]
        fine = self.value.offset + self.value.unit * scores[:, 0].astype(np.int64)
        return fine >> self.value.fraction_bits

    def _add_sharing(self, sharing: Sharing) -> None:
        pairs = {
            ("HEIGHT", "WIDTH"): sharing.size,
            ("PATCH_HEIGHT", "PATCH_WIDTH"): sharing.patch,
            ("PADDING_TOP", "PADDING_SIDE"): sharing.padding,
            ("STRIDE_DOWN", "STRIDE_ACROSS"): sharing.stride,
            ("ROWS", "COLUMNS"): sharing.positions,
            ("GRID_ROWS", "GRID_COLUMNS"): sharing.grid,
        }
        for names, sizes in pairs.items():
            self._macros.update(zip(names, sizes, strict=True))
        fits = (max(sharing.positions) + 1) * max(sharing.grid) < 1 << 31
        self._context["pool_type"] = "int32_t" if fits else "int64_t"

    def _add_table(self, meter: TableMeter) -> None:
        names = literals.identifiers(column.name for column in meter.columns)
        named = list(zip(meter.columns, names, strict=True))
        texts = [(column, name) for column, name in named if isinstance(column, TextColumn)]
        values = [(column, name) for column, name in named if not isinstance(column, TextColumn)]
        parameters = ", const int32_t *values" * bool(values) + ", const char *const *texts" * bool(texts)
        self._context |= {
            "value_columns": values,
            "text_columns": texts,
            "table_parameters": parameters,
            "categories": _categories(named),
            "roles": [role.name for role in text.Role],
            "vocabularies": self._vocabularies(meter),
        }
        self._macros |= {"RAMPS": max(self.model.encoder.ramps), "TABLE_COLUMNS": len(meter.columns)}
        if texts:
            self._macros |= {"LETTER_FACTOR": text.LETTER_FACTOR, "PAIR_FACTOR": text.PAIR_FACTOR}
            self._macros["KEY_INDEX_BYTES"] = constants.KEY_INDEX_BYTES

    def _vocabularies(self, meter: TableMeter) -> list[tuple[int, ...]]:
        """The arguments of `put_text` for each text column."""
        spans = zip(meter.columns, meter.spans(), strict=True)
        texts = [(column, span.start) for column, span in spans if isinstance(column, TextColumn)]
        rules = constants.distinct_rules([column for column, _ in texts])
        offsets, first_places = self._constants.offsets, constants.first_places(self.model.encoder)
        return [
            (
                offsets[f"rules_{rules.index(column.rules)}"],
                column.stem,
                offsets[f"keys_{number}"],
                len(column.keys),
                first_places[start],
            )
            for number, (column, start) in enumerate(texts)
        ]

    def _add_signal(self, meter: SignalMeter) -> None:
        self._context |= {
            "sample_type": memory.sample_type(meter),
            "mean_type": memory.mean_type(meter),
            "phase_multiples": frames.PHASE_MULTIPLES,
            "phase_lags": frames.PHASE_LAGS,
            "listener": listening.listener(meter, self.model.target),
        }
        self._macros |= listening.signal_macros(meter) | {
            "RAMPS": max(self.model.encoder.ramps),
            "MAX_VALUE": MAX_VALUE,
            "FRAME": meter.frame,
            "FRAME_BITS": spectrum.FRAME_BITS,
            "UNIT_BITS": spectrum.UNIT_BITS,
            "SINE_STEPS": constants.sine_steps(meter),
            "BANDS": meter.bands,
            "BAND_WEIGHT": spectrum.BAND_WEIGHT,
            "FEATURE_ROWS": meter.rows,
            "STREAM_ROWS": meter.rows // meter.streams,
            "SEGMENTS": meter.segments,
            "AVERAGES": meter.averages,
            "LEAST_STEPS": meter.least_steps,
        }
        if meter.source == "iq":
            self._macros |= {"BINS": frames.BINS, "CORDIC_ROUNDS": len(frames.CORDIC_ANGLES)}

    def _vectors(self) -> dict[str, Any]:
        meter = self.model.encoder.meter
        batch = vectors.sample_vectors(meter)
        context: dict[str, Any] = {"vector_scores": vectors.python_scores(self.model, batch).tolist()}
        if isinstance(meter, TableMeter):
            values, texts = vectors.split_table(meter, batch)
            return context | {"vector_values": values.tolist(), "vector_texts": texts}
        if isinstance(meter, SignalMeter):
            periods = [np.resize(clip, (vectors.PERIOD, len(meter.axes))).ravel().tolist() for clip in batch]
            return context | {
                "vector_values": periods,
                "vector_steps": len(batch[0]),
                "vector_period": vectors.PERIOD,
            }
        return context | {"vector_values": batch.reshape(len(batch), -1).tolist()}


def _macros(layout: AnyLayout) -> dict[str, int]:
    if isinstance(layout, packing.Layout):
        return _network_macros(layout)
    if isinstance(layout, decisions.DecisionLayout):
        return _decision_macros(layout)
    return fast.fast_macros(layout)


def _network_macros(layout: packing.Layout) -> dict[str, int]:
    macros = {
        "SCALE": layout.scale,
        "SHIFT": layout.shift,
        "LEVELS": memory.level_count(layout),
        "LEVEL_BITS": layout.scale.bit_length(),
        "TREES": layout.streams["roles"].count,
        "DEPTH": layout.depth,
        "WEIGHT_STEP": layout.weight_step,
        "WEIGHTS_RADIX": layout.streams["weights"].radix,
        "BIAS_BYTES": layout.bias_bytes,
    }
    if layout.ring:
        macros |= {"RING": layout.ring, "ROLE_READ_OUT": packing.READ_OUT, "ROLE_SAVED": packing.SAVED}
    return macros | {f"{name.upper()}_LOWEST": stream.lowest for name, stream in layout.streams.items()}


def _decision_macros(layout: decisions.DecisionLayout) -> dict[str, int]:
    return {
        "SCALE": layout.scale,
        "LEVELS": layout.inputs,
        "LEVEL_BITS": 1,
        "TREES": layout.trees,
        "CHANNEL_BITS": layout.channel_bits,
        "KIND_BITS": decisions.KIND_BITS,
        "MAX_TOTAL": decisions.MAX_TOTAL,
        "BIAS_BYTES": layout.bias_bytes,
    }


def _units(source: NumberColumn | CategoryColumn | Axis) -> str:
    if isinstance(source, CategoryColumn):
        return "one of its categories below"
    number = "days since 1970-01-01" if isinstance(source, NumberColumn) and source.date else "the value"
    return number + f" times 10^{source.decimals}" * bool(source.decimals) + ", rounded half to even"


def _categories(named: list[tuple[Column, str]]) -> list[tuple[Column, list[tuple[str, str]]]]:
    """Each category column's values with their identifiers, which are unique across the columns."""
    columns = [
        (column, name) for column, name in named if isinstance(column, CategoryColumn) and column.values
    ]
    wished = (f"{name[:20]}_{value or 'missing'}" for column, name in columns for value in column.values)
    unique = iter(literals.identifiers(wished))
    return [(column, [(value, next(unique)) for value in column.values]) for column, _ in columns]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([TEMPLATES, TEMPLATES / "networks", TEMPLATES / "encoders", HARNESS]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "c_string": literals.c_string,
        "c_comment": literals.c_comment,
        "c_integer": literals.c_integer,
        "c_numbers": literals.c_numbers,
        "with_identifiers": lambda texts: list(zip(texts, literals.identifiers(texts), strict=True)),
        "units": _units,
    }
    return environment
