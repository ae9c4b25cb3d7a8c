"""What a sweep searches when nothing is said: ranges around the config that the data would have got."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.families import family_of, unread_options
from igl_dist.families.cascade.defaults import SMALL_ROWS
from igl_dist.job.preparing.prepared import Prepared
from igl_dist.settings.loading import flatten, options
from igl_dist.sweep.space import Choices, Range, Space, Values

# Picking the best of many trials needs more validation rows than picking one trial's best wave. Where a
# second fit takes them back, they cost the model nothing.
VALIDATION_ROWS, MOST_VALIDATION = 6000, 0.3


@dataclass(frozen=True)
class Times:
    """A range in multiples of the usual value."""

    low: float
    high: float


Hints = dict[str, Times | Range | Choices]

CASCADES: Hints = {
    "model.trees": Times(1, 4),
    "cascade.caution": Times(1, 2.5),
    "cascade.width": Times(0.75, 3),
    "cascade.levels": Times(0.75, 1.5),
    "cascade.share": Range(0.25, 1.0),
    "cascade.gate_cost": Times(0.125, 2),
    "cascade.support": Times(0.25, 4),
    "loss.margin": Range(0.0, 4.0),
}
# On a small table the defaults buy speed and bytes with a little accuracy. Cross-validation finds it in more
# cascades that move less, with cheaper gates. These ranges, by the number of scores, leave the defaults out.
SLOW_VALUES: Hints = {
    "model.trees": Times(2, 4),
    "loss.strength": Times(0.3, 0.6),
    "cascade.caution": Times(1.25, 2),
    "cascade.width": Times(1, 2.5),
    "cascade.levels": Times(0.8, 1.2),
    "cascade.share": Range(0.5, 1.0),
    "cascade.gate_cost": Times(0.1, 1),
    "cascade.support": Times(0.25, 1.5),
    "cascade.move_cost": Times(0.7, 3),
}
SLOW_TWO_CLASSES: Hints = {
    "model.trees": Times(2, 4),
    "loss.strength": Times(0.18, 0.4),
    "cascade.caution": Times(1.25, 2.25),
    "cascade.width": Times(0.35, 1.5),
    "cascade.levels": Times(0.75, 1.25),
    "cascade.share": Range(0.7, 1.0),
    "cascade.bins": Times(1.1, 1.6),
    "cascade.gate_cost": Times(0.05, 0.8),
    "cascade.support": Times(0.4, 2.5),
    "cascade.move_cost": Times(1.5, 10),
}
SLOW_MORE_CLASSES: Hints = {
    "model.trees": Times(2, 4),
    "loss.strength": Times(0.2, 0.45),
    "cascade.caution": Times(1.5, 3.5),
    "cascade.width": Times(0.8, 3),
    "cascade.levels": Times(0.85, 1.4),
    "cascade.share": Range(0.3, 0.7),
    "cascade.gate_cost": Times(0.03, 0.25),
    "cascade.support": Times(0.1, 1),
    "loss.margin": Range(0.5, 4.0),
}
TREES: Hints = {
    "loss.strength": Times(0.3, 2),
    "loss.margin": Range(0.0, 5.0),
    "stop.sweeps": Times(1, 2.5),
    "search.batch": Times(1, 4),
}
STACKS: Hints = {"stack.trees": Times(0.5, 4), "model.depth": Range(1, 3), "augment.shift": Times(0.5, 2)}
BY_KIND: dict[str, Hints] = {
    "table": {
        "model.depth": Range(1, 4),
        "model.scale": Choices((3, 7)),
        "data.ramps": Range(2, 5),
        "augment.noise": Range(0, 32),
    },
    "text": {"augment.dropout": Range(0.0, 0.6), "search.rewirings": Times(0.5, 2)},
    "image": {
        "model.depth": Range(2, 4),
        "augment.shift": Times(0.5, 2),
        "augment.rotate": Range(0.0, 0.25),
        "augment.noise": Range(0, 64),
    },
    "signal": {"model.depth": Range(2, 4), "data.ramps": Range(1, 3), "augment.noise": Range(0, 64)},
}


@dataclass(frozen=True)
class DefaultSpace:
    space: Space
    usual: Values  # the defaults, for the first trial
    fixed: dict[str, Any]  # settings for every trial
    by_loss: bool  # whether the sampler follows the validation loss


def default_space(prepared: Prepared, pinned: Collection[str], splits: bool, is_tuned: bool) -> DefaultSpace:
    """The user has set the `pinned` options. `splits` is whether validation rows are split off the data.

    A config that `is_tuned` already is searched around, not beside.
    """
    config = prepared.config
    usual = flatten(config.model_dump(mode="json"))
    space: Space = {}
    is_slow = not is_tuned and _may_learn_slowly(prepared, pinned)
    for key, hint in _hints(prepared, is_slow).items():
        if key not in pinned and key not in unread_options(config) and usual[key] is not None:
            dimension = _around(key, hint, usual[key], holds_usual=not is_slow)
            space |= {key: dimension} if dimension else {}
    if not space:
        raise InputError("every option that a sweep would vary is set; name those to search with --vary")
    fixed: dict[str, Any] = {"model.topology": config.model.topology}  # or tuning would choose a forest
    if splits and prepared.all_rows is not None and config.data.validation is None and not config.data.folds:
        share = round(min(MOST_VALIDATION, VALIDATION_ROWS / prepared.all_rows.total), 3)
        if share * prepared.all_rows.total > prepared.problem.valid.total and config.data.time is None:
            fixed["data.validation"] = share
    # Good trials differ by a few errors, which is noise. Without a margin, their losses tell them apart.
    by_loss = is_slow and prepared.problem.scores == 2 and not (config.metric or config.data.folds)
    return DefaultSpace(space, {key: usual[key] for key in space}, fixed, by_loss)


def _may_learn_slowly(prepared: Prepared, pinned: Collection[str]) -> bool:
    """Smaller moves need more cascades, so nothing may hold either."""
    model, stop, problem = prepared.config.model, prepared.config.stop, prepared.problem
    is_held = model.max_bytes or model.max_ram or model.base or stop.waves or stop.max_seconds
    is_held = is_held or "model.trees" in pinned or "loss.strength" in pinned
    is_small = problem.train.total + problem.valid.total <= SMALL_ROWS
    return model.topology == "cascade" and is_small and not is_held


def _hints(prepared: Prepared, is_slow: bool) -> Hints:
    config, kind = prepared.config, _kind(prepared)
    if is_slow:
        hints = dict({1: SLOW_VALUES, 2: SLOW_TWO_CLASSES}.get(prepared.problem.scores, SLOW_MORE_CLASSES))
    elif config.model.topology == "cascade":
        hints = dict(CASCADES)
    elif config.model.topology == "stack":
        hints = _size(config) | TREES | STACKS
    else:
        hints = _size(config) | TREES | BY_KIND.get(kind, {})
    if family_of(config).slides or config.model.base or family_of(config).size_option is None:
        hints.pop("data.ramps", None)  # Their channels are given.
    if config.model.base:
        hints = {key: hint for key, hint in hints.items() if key not in ("model.scale", "loss.strength")}
    if prepared.problem.task == "regress" or config.loss.objective == "errors":
        hints.pop("loss.margin", None)
    elif prepared.problem.scores == 2 and not is_slow:  # A margin favours the commoner class.
        hints["loss.margin"] = Range(0.0, 1.0)
    return hints


def _size(config: Config) -> Hints:
    """Under a budget, any number of trees beyond it means the most that fit."""
    option = family_of(config).size_option
    if option is None:
        return {}
    return {option: Times(0.5, 8) if config.model.max_bytes or config.model.max_ram else Times(0.25, 4)}


def _kind(prepared: Prepared) -> str:
    meter = prepared.encoder.meter
    if meter.kind != "table":
        return meter.kind
    has_numbers = max(meter.knot_counts()) > 2
    return "text" if not has_numbers and prepared.config.augment.dropout else "table"


def _around(key: str, hint: Times | Range | Choices, usual: Any, holds_usual: bool) -> Range | Choices | None:
    """`hint`, cut to what the option takes, and widened if it is to hold the usual value."""
    if isinstance(hint, Choices):
        return Choices(tuple(sorted({*hint.values, usual})))
    ends = [hint.low, hint.high] if isinstance(hint, Range) else [usual * hint.low, usual * hint.high]
    low, high = (round(end) if isinstance(usual, int) else float(f"{end:.3g}") for end in ends)
    for limit in options()[key].metadata:
        low, high = max(low, getattr(limit, "ge", low)), min(high, getattr(limit, "le", high))
    if holds_usual:
        low, high = min(low, usual), max(high, usual)
    return Range(type(usual)(low), type(usual)(high)) if low < high else None
