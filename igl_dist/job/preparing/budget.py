"""Shrinks a config until whatever it trains is sure to fit `model.max_bytes` and `model.max_ram`."""

from bisect import bisect_right
from collections.abc import Callable

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.families import family_of
from igl_dist.job.preparing.worst_case import WorstCase
from igl_dist.model.encoders import Encoder
from igl_dist.model.encoders.image import ImageMeter
from igl_dist.model.encoders.signal import SignalMeter
from igl_dist.model.encoders.table import NumberColumn, TextColumn
from igl_dist.settings.loading import changed

# The encoder is made coarser while it would take more of a budget than this. The RAM share applies only where
# the network needs RAM too, which is where it has fan-out.
ENCODER_FLASH_SHARE = 0.4
ENCODER_RAM_SHARE = 0.75
# How far each option of the `data` table may be lowered, and in which order they take turns.
LEAST = {"words": 16, "knots": 3, "ramps": 1, "frame": 16, "segments": 1, "bands": 4}
# Fewer words would save little flash, since a model stores only those that it reads.
FLASH_OPTIONS = ("knots", "bands", "segments", "ramps", "frame")
RAM_OPTIONS: tuple[str, ...] = ("words", "frame", "segments", "bands", "ramps", "knots")


def fit_budgets(config: Config, scores: int, build_encoder: Callable[[Config], Encoder]) -> Config:
    """`config` with the most trees (or the widest layers) that fit, up to as many as it asks for.

    `build_encoder` fits the encoder that a config describes. Applied to its own result, this changes nothing.
    """
    max_bytes, max_ram = config.model.max_bytes, config.model.max_ram
    if max_bytes is None and max_ram is None:
        return config
    family, encoder, turn = family_of(config), build_encoder(config), 0
    wanted = family.size
    ram_share = ENCODER_RAM_SHARE if family.extent(encoder, 1).trees_if_split else 1
    if family.slides and not encoder.grid:
        return config  # There is nothing to slide over, which the search's own check explains.
    if not _largest(config, WorstCase(config, encoder, scores), 1):
        _refuse_if_impossible(config, encoder, scores, build_encoder)
    while True:
        bounds = WorstCase(config, encoder, scores)
        size = _largest(config, bounds, wanted)
        affordable = max(1, _most(bounds.flash, max_bytes, wanted))
        if max_ram and (bounds.ram(1) > max_ram or bounds.encoder_ram(affordable) > ram_share * max_ram):
            order = RAM_OPTIONS
        elif max_bytes and (not size or bounds.encoder_flash(size) > ENCODER_FLASH_SHARE * max_bytes):
            order = FLASH_OPTIONS
        else:
            break
        lower = _halved_options(config, encoder)
        turns = [place for place in range(turn, turn + len(order)) if order[place % len(order)] in lower]
        if not turns:
            break
        option, turn = order[turns[0] % len(order)], turns[0] + 1
        config = _coarser(config, encoder, {option: lower[option]})
        encoder = build_encoder(config)
    if not size:
        raise _refusal(config, bounds)
    return changed(config, {family.size_option: size}) if family.size_option else config


def _coarser(config: Config, encoder: Encoder, options: dict[str, int]) -> Config:
    if "frame" in options and family_of(config).slides and isinstance(encoder.meter, SignalMeter):
        # Left unset, the segments would follow the frames, and take more RAM than shorter frames save.
        options = options | {"segments": encoder.meter.segments}
    return config.changed("data", **options)


def _most(cost: Callable[[int], int], budget: int | None, wanted: int) -> int:
    return wanted if budget is None else bisect_right(range(1, wanted + 1), budget, key=cost)


def _largest(config: Config, bounds: WorstCase, wanted: int) -> int:
    """0 if nothing fits."""
    return _most(bounds.ram, config.model.max_ram, _most(bounds.flash, config.model.max_bytes, wanted))


def _halved_options(config: Config, encoder: Encoder) -> dict[str, int]:
    """The next lower value of each option that shapes this encoder and can still be lowered."""
    meter, data = encoder.meter, config.data
    # The nodes of a user's own graph name their channels by number.
    if isinstance(meter, ImageMeter) or encoder.is_plain or family_of(config).size_option is None:
        return {}
    if isinstance(meter, SignalMeter):
        present = {"frame": meter.frame, "bands": min(meter.bands, data.bands)}
        if not family_of(config).slides:  # A shared tree slides over the segments.
            present["segments"] = meter.segments
    else:
        keys = [len(column.keys) for column in meter.columns if isinstance(column, TextColumn)]
        present = {"words": min(max(keys, default=0), data.words)}
    if isinstance(meter, SignalMeter) or any(isinstance(column, NumberColumn) for column in meter.columns):
        present |= {"knots": data.knots, "ramps": data.ramps}
    return {
        option: max(-(-value // 2), LEAST[option])
        for option, value in present.items()
        if value > LEAST[option]
    }


def _refuse_if_impossible(
    config: Config, encoder: Encoder, scores: int, build_encoder: Callable[[Config], Encoder]
) -> None:
    """Tries the coarsest encoder at once, which spares fitting all those on the way to it."""
    while lower := _halved_options(config, encoder):
        config = _coarser(config, encoder, {option: LEAST[option] for option in lower})
        encoder = build_encoder(config)
    bounds = WorstCase(config, encoder, scores)
    if not _largest(config, bounds, 1):
        raise _refusal(config, bounds)


def _refusal(config: Config, bounds: WorstCase) -> InputError:
    needs = (
        ("--max-bytes", config.model.max_bytes, bounds.flash(1)),
        ("--max-ram", config.model.max_ram, bounds.ram(1)),
    )
    return InputError(
        "; ".join(
            f"{flag} {budget} is too small for this data and model: the smallest that would work is {need}"
            for flag, budget, need in needs
            if budget is not None and budget < need
        )
    )
