"""Refuses settings that cannot work, or could overflow an accumulator, before anything runs."""

from math import inf

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.search.loss.contract import MAX_SCORES
from igl_dist.search.loss.objective import make_loss
from igl_dist.search.problem import Problem
from igl_dist.search.sampling import pool_layout

MAX_ROWS = 1 << 30
MAX_POOL_BYTES = 1 << 36
# Leaves room within 32 bits for the bias, the margin, and the gap between two scores.
MAX_SCORE = 1 << 28


def check_score_range(config: Config, features: int) -> None:
    largest = features * config.model.max_readout * config.model.scale
    if largest > MAX_SCORE:
        raise InputError(
            f"scores could overflow: {features} features x model.max_readout x model.scale is {largest}, "
            f"above {MAX_SCORE}"
        )


def check_loss(problem: Problem, config: Config) -> None:
    options = config.loss
    if make_loss(config, problem.scores).classifies != (problem.task == "classify"):
        raise InputError(f"loss.objective {options.objective} does not fit the task, {problem.task}")
    if problem.scores > MAX_SCORES:
        raise InputError(f"{problem.scores} classes could overflow the softmax; the limit is {MAX_SCORES}")
    longest_move = 2 * min(config.model.seed_readout, config.model.max_readout) * options.strength
    if options.objective == "errors" and options.margin >= longest_move:
        raise InputError(
            f"with loss.objective errors, no tree can cross a loss.margin of {options.margin:g}, "
            "so nothing would be learnt; set loss.margin to 0"
        )
    if options.class_weights != "none" and problem.task == "regress":
        raise InputError("loss.class_weights has no meaning for regression")
    weights = options.class_weights
    if isinstance(weights, list) and not (
        len(weights) == problem.classes and all(0 < one < inf for one in weights)
    ):
        raise InputError(f"loss.class_weights needs {problem.classes} positive numbers, one for each class")


def check_samples(problem: Problem, config: Config) -> None:
    if not 1 <= problem.train.total <= MAX_ROWS:
        raise InputError(f"training takes 1 to {MAX_ROWS} rows, not {problem.train.total}")
    augment = config.augment
    if problem.image is None and any(
        (augment.shift, augment.rotate, augment.stretch, augment.elastic, augment.mirror)
    ):
        raise InputError(
            "augment.shift, rotate, stretch, elastic and mirror need images, "
            "or signals with model.topology conv. The image presets set some of them"
        )
    if not problem.valid.total and (config.stop.target is not None or config.stop.patience is not None):
        raise InputError("stop.target and stop.patience need validation data, and none is held out")


def check_pool(problem: Problem, config: Config) -> None:
    slots = pool_layout(problem, config, 0, problem.train.total).slots
    if slots * problem.channels.channels > MAX_POOL_BYTES:
        raise InputError(
            f"a pool of {slots} samples x {problem.channels.channels} channels exceeds 64 GiB; "
            "lower search.pool"
        )


def check_shared_settings(problem: Problem, config: Config) -> None:
    model = config.model
    if model.max_weight >= 1 << (model.parameter_bits - 1):
        raise InputError(
            f"model.max_weight {model.max_weight} would overflow {model.parameter_bits}-bit parameters; "
            "lower it or set model.parameter_bits to 16"
        )
    if model.weight_step > model.max_weight:
        raise InputError("model.weight_step exceeds model.max_weight, which leaves only the weight 0")
    check_score_range(config, model.trees)
    check_loss(problem, config)
    check_samples(problem, config)
