"""A model's constant data: the packed network, then its encoder's tables. `packed_bytes` is its length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from igl_dist.errors import InputError
from igl_dist.model.encoders import Encoder
from igl_dist.model.encoders.frames import CORDIC_ANGLES
from igl_dist.model.encoders.image import ImageMeter
from igl_dist.model.encoders.signal import SignalMeter
from igl_dist.model.encoders.spectrum import TURN, sines
from igl_dist.model.encoders.table import CategoryColumn, NumberColumn, RankedColumn, TableMeter, TextColumn
from igl_dist.model.encoders.text import KEY_BITS, Rules
from igl_dist.model.network import Network
from igl_dist.model.packed.forms import AnyLayout, pack_shortest
from igl_dist.model.packed.radix import write_varints
from igl_dist.model.packed.stack import stack_tables

KEY_BYTES = KEY_BITS // 8
# A long list of keys drops each key's top byte, and says instead where each top byte's keys start.
KEY_INDEX_BYTES = 2 * 257


@dataclass(frozen=True)
class Constants:
    data: bytes
    layout: AnyLayout
    offsets: dict[str, int]  # of the network's streams and the encoder's tables


def pack_constants(
    network: Network, encoder: Encoder, pack: Callable[[Network], tuple[AnyLayout, bytes]] = pack_shortest
) -> Constants:
    if not isinstance(encoder.meter, ImageMeter) and not network.stack:
        if network.sharing is None:
            network = _renumber_inputs(network, *channel_places(encoder))
        elif not is_grid(encoder):
            raise InputError("a shared network can be packed only with every ramp of every measurement")
    layout, data = pack(network)
    offsets = layout.offsets()
    tables = (
        stack_tables(network.stack) | tables_below_stack(encoder)
        if network.stack
        else encoder_tables(encoder, shared=network.sharing is not None)
    )
    for name, table in tables.items():
        offsets[name] = len(data)
        data += table
    return Constants(data, layout, offsets)


def is_grid(encoder: Encoder) -> bool:
    """Whether the channels of a signal are ramp 1 of each measurement, then ramp 2 of each, and so on."""
    count = encoder.meter.measurements
    ramps, sources = np.divmod(np.arange(max(encoder.ramps) * count), count)
    expected = tuple(sources.tolist()), tuple((ramps + 1).tolist())
    return isinstance(encoder.meter, SignalMeter) and (encoder.sources, encoder.ramps) == expected


def _ramp_grid(encoder: Encoder) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which [measurement, ramp - 1] the C code computes, and which measurements are quantiles."""
    assert not isinstance(encoder.meter, ImageMeter)
    is_quantile = np.array(encoder.meter.knot_counts()) > 0
    computed = np.zeros((len(is_quantile), max(encoder.ramps)), bool)
    computed[encoder.sources, np.array(encoder.ramps) - 1] = True
    if computed[~is_quantile, 1:].any():
        raise InputError("a measurement that is only there or not can be packed with ramp 1 alone")
    computed[~is_quantile, 0] = True
    return computed, is_quantile


def channel_places(encoder: Encoder) -> tuple[NDArray[np.int64], int]:
    """Each channel's place among the levels of the C code, which go by measurement, and their count."""
    computed, _ = _ramp_grid(encoder)
    places = np.cumsum(computed).reshape(computed.shape) - 1
    return places[encoder.sources, np.array(encoder.ramps) - 1], int(computed.sum())


def first_places(encoder: Encoder) -> list[int]:
    """Where each measurement's levels start, and where the last one's end."""
    return [0, *np.cumsum(_ramp_grid(encoder)[0].sum(axis=1)).tolist()]


def _renumber_inputs(network: Network, places: NDArray[np.int64], inputs: int) -> Network:
    graph = network.graph
    names = np.concatenate([places, inputs + np.arange(graph.nodes)]).astype(np.int32)
    return replace(
        network,
        graph=replace(
            graph, inputs=inputs, sources=names.take(graph.sources), outputs=names.take(graph.outputs)
        ),
    )


def tables_below_stack(encoder: Encoder) -> dict[str, bytes]:
    return _signal_tables(encoder.meter) if isinstance(encoder.meter, SignalMeter) else {}


def encoder_tables(encoder: Encoder, shared: bool) -> dict[str, bytes]:
    meter = encoder.meter
    if isinstance(meter, ImageMeter):
        return {"cuts": bytes(encoder.cuts)}
    tables = _table_tables(meter) if isinstance(meter, TableMeter) else _signal_tables(meter)
    if not shared:
        computed, is_quantile = _ramp_grid(encoder)
        tables["ramps"] = np.packbits(computed[is_quantile]).tobytes()
    return tables


def _table_tables(meter: TableMeter) -> dict[str, bytes]:
    tables = {"columns": b"".join(map(column_record, meter.columns))}
    texts = [column for column in meter.columns if isinstance(column, TextColumn)]
    for number, rules in enumerate(distinct_rules(texts)):
        tables[f"rules_{number}"] = _rule_table(rules)
    for number, column in enumerate(texts):
        tables[f"keys_{number}"] = _key_table(column.keys)
    return tables


def column_record(column: NumberColumn | CategoryColumn | TextColumn) -> bytes:
    """A tag whose low two bits give the kind of column and the rest a count; for a number, then its knots."""
    if isinstance(column, NumberColumn):
        tag = write_varints([4 * len(column.knots) + column.flags_missing])
        return tag + bytes([column.fill]) + knot_record(column.knots) if column.knots else tag
    if isinstance(column, RankedColumn):  # A category of no values, then its sizes and its table.
        sizes = [2, column.presences, len(column.ranks), len(column.values)]
        return write_varints(sizes) + column.table().tobytes()
    if isinstance(column, CategoryColumn):
        return write_varints([4 * len(column.values) + 2])
    return write_varints([4 * len(column.keys) + 3])


def knot_record(knots: Sequence[int]) -> bytes:
    return write_varints(high - low for low, high in pairwise([0, *knots]))


def distinct_rules(texts: Sequence[TextColumn]) -> list[Rules]:
    return list(dict.fromkeys(column.rules for column in texts))


def _rule_table(rules: Rules) -> bytes:
    """Each rule's role and offset in one number, then how many code points it covers (0: all the rest)."""
    lengths = [following[0] - rule[0] for rule, following in pairwise(rules)] + [0]
    pairs = ((4 * offset + role, length) for (_, role, offset), length in zip(rules, lengths, strict=True))
    return write_varints(value for pair in pairs for value in pair)


def has_key_index(keys: int) -> bool:
    return KEY_INDEX_BYTES < keys < 1 << 16


def key_table_bytes(keys: int) -> int:
    return KEY_INDEX_BYTES + (KEY_BYTES - 1) * keys if has_key_index(keys) else KEY_BYTES * keys


def _key_table(keys: Sequence[int]) -> bytes:
    digits = np.array(keys, ">u4").view(np.uint8).reshape(-1, 4)[:, -KEY_BYTES:]
    if not has_key_index(len(keys)):
        return digits.tobytes()
    return np.searchsorted(digits[:, 0], np.arange(257)).astype(">u2").tobytes() + digits[:, 1:].tobytes()


def sine_steps(meter: SignalMeter) -> int:
    """The angles in a turn at which the meter needs the sine."""
    return TURN if meter.source == "iq" else max(meter.frame, 4)


def _signal_tables(meter: SignalMeter) -> dict[str, bytes]:
    tables = {
        "sines": sines()[: TURN // 4 + 1 : TURN // sine_steps(meter)].astype(">u2").tobytes(),
        "edges": write_varints(meter.edges),
        "knots": b"".join(write_varints([len(knots)]) + knot_record(knots) for knots in meter.knots),
    }
    if meter.source == "iq":
        tables["angles"] = write_varints(CORDIC_ANGLES)
    return tables
