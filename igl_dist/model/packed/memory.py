"""The C export's working memory: one struct that the caller owns, and a little stack."""

from dataclasses import dataclass
from math import prod

from igl_dist.model.encoders import Meter, sound_map
from igl_dist.model.encoders.image import ImageMeter
from igl_dist.model.encoders.signal import SignalMeter
from igl_dist.model.events import SMOOTHED
from igl_dist.model.packed.fast_trees import FastTrees
from igl_dist.model.packed.forms import AnyLayout
from igl_dist.model.packed.network import STREAMS, Layout

# Up to this P, a shared tree runs on 32 positions at once, with one bit mask for each level.
MAX_MASKED_SCALE = 7
# What the code may take of the stack. The tests measure it on a Cortex-M0, built with -Os and with -O2.
STACK_BYTES = {"image": 160, "table": 256, "signal": 512}
SHARED_STACK_BYTES, BRANCH_STACK_BYTES = 256, 384
# (size, alignment) of each type in the struct, on a platform that aligns everything naturally.
TYPES = {"int64_t": (8, 8), "stream": (16, 4), "node": (16, 4), "int32_t": (4, 4), "uint32_t": (4, 4)}
TYPES |= {"int16_t": (2, 2), "uint16_t": (2, 2), "uint8_t": (1, 1)}


@dataclass(frozen=True)
class Member:
    type: str
    name: str
    shape: tuple[int, ...] = ()


def level_count(layout: AnyLayout) -> int:
    return layout.sharing.channels if layout.sharing else layout.inputs


def stores_levels(layout: AnyLayout, meter: Meter) -> bool:
    """A plain network reads each pixel where the caller has it."""
    slides = isinstance(layout, Layout) and bool(layout.sharing or layout.stack)
    return slides or not isinstance(meter, ImageMeter)


def has_byte_levels(layout: AnyLayout) -> bool:
    """Levels of several bits are slow to gather from the planes of bits that the small form keeps."""
    return isinstance(layout, FastTrees) and layout.scale > 1


def state_members(layout: AnyLayout, meter: Meter) -> list[Member]:
    """Widest first, so that there is no padding between them."""
    members = [Member("int32_t", "prediction"), Member("int32_t", "scores", (layout.scores,))]
    if isinstance(layout, Layout):
        members.append(Member("stream", "streams", (len(STREAMS),)))
    if isinstance(layout, FastTrees) and layout.ring:
        members.append(Member("uint8_t", "ring", (layout.ring,)))
    if stores_levels(layout, meter) and has_byte_levels(layout):
        members.append(Member("uint8_t", "levels", (layout.inputs,)))
    elif stores_levels(layout, meter):
        # One word to spare: masks are read from two words at a time.
        members.append(
            Member("uint32_t", "levels", (level_count(layout) // 32 + 2, layout.scale.bit_length()))
        )
    if isinstance(layout, Layout):  # A walk through decisions needs no memory but the stack.
        members += _network_members(layout)
    if isinstance(meter, SignalMeter):
        members += _signal_members(meter) + (_map_members(meter, layout.scores) if meter.mapped else [])
    return sorted(members, key=lambda member: -TYPES[member.type][1])


def _network_members(layout: Layout) -> list[Member]:
    values = Member("uint8_t", "values", (layout.depth + 1,))
    if layout.sharing is None:
        buffers = layout.stack.buffers() if layout.stack else []
        buffers += [("uint8_t", "ring", layout.ring)] * bool(layout.ring)
        return [values, *(Member(kind, name, (length,)) for kind, name, length in buffers)]
    leaves, nodes, levels = 1 << layout.depth, max(1, (1 << layout.depth) - 1), layout.scale + 1
    members = [Member("int32_t", "taps", (leaves, 3)), Member("uint8_t", "joins", (leaves,))]
    members.append(Member("uint8_t", "maxima", (layout.sharing.grid[1],)))
    if layout.scale > MAX_MASKED_SCALE:
        return [*members, values, Member("node", "nodes", (nodes,))]
    masks = Member("uint32_t", "masks", (layout.depth + 3, 1 << layout.scale.bit_length()))
    return [*members, masks, Member("uint8_t", "tables", (nodes, levels * levels))]


def sample_type(meter: SignalMeter) -> str:
    return "int16_t" if meter.source == "sound" and not meter.wide else "int32_t"


def mean_type(meter: SignalMeter) -> str:
    """Logarithms and counts are small, but a sensor's mean and extremes are as wide as its samples."""
    return "int32_t" if meter.source == "sensor" else "int16_t"


def _signal_members(meter: SignalMeter) -> list[Member]:
    counters = ("steps", "pushed", "filled", "frames", "carry", "segment", "segment_frames")
    members = [
        *(Member("uint32_t", name) for name in counters),
        Member(sample_type(meter), "history", (meter.frame, len(meter.axes))),
        Member("int32_t", "real", (meter.frame,)),
        Member("int32_t", "imaginary", (meter.frame,)),
        Member("int64_t", "sums", (meter.rows,)),
        Member(mean_type(meter), "means", (meter.rows, meter.segments + meter.overall)),
    ]
    if meter.overall:
        members.append(Member("int64_t", "totals", (meter.rows,)))
    if meter.source == "iq":
        members += [Member("uint16_t", name, (meter.frame,)) for name in ("amplitude", "phase")]
    return members


def _map_members(meter: SignalMeter, scores: int) -> list[Member]:
    members = [
        Member("int32_t", "peak"),
        Member("uint8_t", "map", (meter.bands, meter.segments)),
        Member("uint32_t", "rises", (meter.segments,)),
    ]
    if not meter.plain:
        rows = sound_map.cells(meter.bands) + sound_map.ripples(meter.bands)
        members.append(Member("int16_t", "cells", (rows, meter.averages + 1)))
    listener = [
        *(Member("int64_t", name) for name in ("event_start", "event_end", "window_start", "heard")),
        Member("int32_t", "event"),
        Member("int32_t", "recent", (SMOOTHED, scores)),
        *(Member("uint16_t", name) for name in ("event_confidence", "least_confidence")),
        *(Member("uint8_t", name) for name in ("counted", "held", "tail")),
    ]
    return members + listener * (scores > 1)


def state_bytes(layout: AnyLayout, meter: Meter) -> int:
    members = state_members(layout, meter)
    size = sum(TYPES[member.type][0] * prod(member.shape) for member in members)
    return size + -size % TYPES[members[0].type][1]


def ram_bytes(layout: AnyLayout, meter: Meter) -> int:
    """What `--max-ram` bounds. The input, which the caller owns, is not part of it."""
    if isinstance(layout, Layout) and layout.stack:
        return state_bytes(layout, meter) + max(STACK_BYTES[meter.kind], BRANCH_STACK_BYTES)
    return state_bytes(layout, meter) + max(
        STACK_BYTES[meter.kind], SHARED_STACK_BYTES if layout.sharing else 0
    )
