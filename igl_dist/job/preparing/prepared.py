"""From DATA and settings to a training problem, and from the trained network to a model."""

import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.data import limits, outliers, targets
from igl_dist.data.arrays import InMemory
from igl_dist.data.dataset import WHOLE, Dataset, Reading, Selection, Shard, as_rows
from igl_dist.data.sharded.crew import Crew
from igl_dist.data.sources import Part, Source, find_parts, whole
from igl_dist.data.streaming import Stream
from igl_dist.data.tables.synthetic import Synthetic
from igl_dist.data.weights import read_weights, with_weight
from igl_dist.errors import InputError
from igl_dist.families import family_of
from igl_dist.inference.predictor import Predictor
from igl_dist.inference.streaming import evaluate
from igl_dist.job.preparing.base_model import BaseModel, Frozen, load_base
from igl_dist.job.preparing.copies import Copies, copies_of, with_noises
from igl_dist.job.preparing.describing import describe_config, describe_data, summarise_data
from igl_dist.job.preparing.finishing import CALIBRATION_ROWS, calibrate, compact
from igl_dist.job.preparing.long_tables import (
    check_pieces,
    encode_long,
    open_training,
    open_validation,
    release_memory,
)
from igl_dist.job.preparing.training_part import TrainingPart
from igl_dist.model.joining import join
from igl_dist.model.network import Network
from igl_dist.model.pruning import prune
from igl_dist.parallel.ranks import share
from igl_dist.parallel.world import World
from igl_dist.search.loss.objective import score_unit
from igl_dist.search.problem import Problem, Samples
from igl_dist.search.weighing import whole_weights
from igl_dist.settings.loading import flatten, gather, resolve


def prepare(
    source: Source,
    settings: Mapping[str, Any],
    *,
    test: Source = None,
    valid: Source = None,
    shard: Shard = WHOLE,
    backend: Backend | None = None,
    fingerprinted: bool = True,
    base: BaseModel | None = None,
    world: World | None = None,
) -> "Prepared":
    """Read, split and encode, keeping only this shard's rows. A CUDA `backend` encodes signals on the GPU.

    Only a run that has checkpoints or other ranks needs its data `fingerprinted`. A `base` stands in for
    the file that `model.base` would name. With a `world` the call is collective, and its ranks share
    the reading of a table in files.
    """
    parts = find_parts(source)
    if "train" not in parts:
        raise InputError(f"{source} has no training part")
    given = {"test": test, "valid": valid}
    parts |= {name: whole(other, name) for name, other in given.items() if other is not None}
    base = base or load_base(resolve(settings))
    prepared = Prepared(
        parts, settings, shard, backend, fingerprinted, base, test_is_given=test is not None, world=world
    )
    if prepared.problem.train.total > limits.LONG_ROWS:
        release_memory()
    return prepared


def list_channels(
    data: Source, *, config: str | Path | None = None, settings: Mapping[str, Any] = {}
) -> list[str]:
    """What each channel number would read, if a graph were trained on `data` with these settings."""
    chosen = gather(config, (), flatten(settings) | {"model.topology": "graph"})
    encoder = prepare(data, chosen).encoder
    names = encoder.meter.names()
    if encoder.shades > 1:
        return [f"{name}, shade {shade}" for shade in range(encoder.shades) for name in names]
    if not encoder.sources:
        return names
    return [
        f"{names[source]}, ramp {ramp}" for source, ramp in zip(encoder.sources, encoder.ramps, strict=True)
    ]


class Prepared:
    # Held while a fold is read, where other threads read the same kept data.
    reading: AbstractContextManager[Any] = nullcontext()

    def __init__(
        self,
        parts: dict[str, Part],
        settings: Mapping[str, Any],
        shard: Shard,
        backend: Backend | None,
        fingerprinted: bool,
        base: BaseModel | None,
        fold: int | None = None,
        test_is_given: bool = False,
        world: World | None = None,
    ) -> None:
        """With a `fold`, that one's rows are left out, for `score_fold`."""
        self._request = parts, settings, shard, backend, base
        self._test_is_given = test_is_given
        self._backend, self._test_part = backend, parts.get("test")
        settings = base.settings(settings, parts["train"]) if base else settings
        crew, reading = Crew(world, shard), Reading(resolve(settings).data, shard=shard)
        data = open_training(parts["train"], settings, reading, crew, "valid" not in parts, base)
        part = TrainingPart(data, settings, "valid" not in parts, backend, base, fold)
        self._left_out = None if fold is None else (data, as_rows(part.left_out), part.weights)
        self.config = part.config()
        self.target, self.encoder = part.target, part.encoder(self.config)
        self.encoder, long = encode_long(part, self.config, self.encoder, shard)
        self._frozen: Frozen | None = None
        if base:
            rows = as_rows(part.training)
            self.encoder, self._frozen = base.freeze(self.encoder, data, self.target, rows, backend)
        if not (isinstance(parts["train"], InMemory) and parts["train"].coded):
            data.notes += part.doubts
        data.notes += part.date_warnings(self.encoder.meter)
        # The other parts are read as `eval` would read them.
        self._reading = Reading(self.config.data, self.encoder.meter, self.target)
        self.fingerprint = {"training data": _fingerprint(data)} if fingerprinted else {}
        if base and fingerprinted:
            self.fingerprint["the model given to --from"] = base.model.digest
        family = family_of(self.config)
        for name, path in family.files.items():
            with suppress(OSError):  # `check_settings` explains a file that cannot be read.
                self.fingerprint[name] = hashlib.sha256(path.read_bytes()).hexdigest()

        # The second fit takes in the rows that were split off, never a validation set that the user gave.
        refits = self.config.data.refit and len(part.held) > 0
        training = validation = long or self._sampler(data, part.weights, refits and shard == WHOLE)
        if copies := copies_of(data, self.encoder.meter, self.config, part.training, backend):
            training = self._sampler(data, part.weights, encode_once=False, copies=copies)
        held = part.held
        other = open_validation(parts.get("valid"), replace(self._reading, shard=shard), crew, data.notes)
        if other is not None and not isinstance(other, Dataset):
            validation, held = other, other.parts[0]
            self.fingerprint |= {"validation data": other.checksum()} if fingerprinted else {}
        elif other is not None:
            if fingerprinted:
                self.fingerprint["validation data"] = _fingerprint(other)
            weights = read_weights(other, self.config.data.weight)
            validation = self._sampler(other, weights, encode_once=False)
            held = with_weight(self._known_rows(other, data.notes, True), weights)
        shape = part.shape(self.config.data)
        self.problem = Problem(
            self.target.task,
            self.target.scores,
            self.encoder.channel_map(),
            training(part.training, shard),
            validation(held, shard),
            shape.image if shape.kind == "image" or family.slides else None,
            self.target.unit,
        )
        self.problem = with_noises(
            self.problem, data, self.encoder.meter, self.config, part.training, backend
        )
        valid, spaced = self.problem.valid, slice(None, None, max(1, -(-len(held) // CALIBRATION_ROWS)))
        self._calibration = valid.take(spaced) if shard == WHOLE else validation(held[spaced], WHOLE)
        self.all_rows = training(part.usable, shard) if refits else None
        self.copying_seconds = copies.seconds if copies else 0.0
        started = time.perf_counter()
        if strangers := part.make_strangers(self.config, self.encoder.meter, self._frozen):
            self.problem = strangers.join(self.problem)
            self.all_rows = self.all_rows and strangers.among(self.all_rows)
            self.copying_seconds += time.perf_counter() - started

        test_rows = self._check_test(data.notes) if self._test_part is not None and shard[0] == 0 else None
        self.warnings = list(dict.fromkeys(data.notes))
        self.summary = summarise_data(self.target, self.encoder, len(part.training), len(held))
        self._description = describe_data(
            data, self.target, self.encoder, len(part.training), len(held), test_rows
        )

    def without_fold(self, fold: int) -> "Prepared":
        """The data is read afresh, so that nothing which is fitted has seen the fold's targets."""
        parts, settings, shard, backend, base = self._request
        parts = {name: part for name, part in parts.items() if name != "test"}
        with self.reading:
            return Prepared(parts, settings, shard, backend, False, base, fold)

    def score_fold(self, model: Predictor) -> dict[str, Any]:
        assert self._left_out is not None
        device = "cuda" if self._backend and self._backend.name == "cuda" else "cpu"
        data, rows, weights = self._left_out
        truth = data.classes(rows) if isinstance(data, Synthetic) else model.truth_of(data)[rows]
        return model.report(
            truth,
            model.scores_of(data, rows, device),
            self._needs_probabilities,
            None if weights is None else weights[rows],
        )

    @property
    def _needs_probabilities(self) -> bool:
        return self.config.metric in ("auc", "log_loss")

    def _sampler(
        self,
        data: Dataset,
        weights: NDArray[np.float64] | None,
        encode_once: bool,
        copies: Copies | None = None,
    ) -> Callable[[Selection, Shard], Samples]:
        """`encode_once` is for small data whose rows are all asked for twice."""
        meter = self.encoder.meter
        everything = data.measure_blind(meter, range(data.rows), self._backend) if encode_once else None
        truth = data.classes if isinstance(data, Synthetic) else targets.encode(data, self.target).take

        def samples(rows: Selection, shard: Shard) -> Samples:
            rows = np.repeat(as_rows(rows), copies.count) if copies else rows
            own = share(len(rows), *shard)
            mine = as_rows(rows[own.start : own.stop])
            if copies:
                measurements = copies.measure(mine, own.start)
            elif everything is None:
                measurements = data.measure_blind(meter, mine, self._backend)
            else:
                measurements = everything[mine]
            return Samples(
                measurements,
                truth(mine),
                own.start,
                len(rows),
                None if weights is None else whole_weights(weights[mine], weights.max()),
                self._frozen.scores(measurements) if self._frozen else None,
            )

        return samples

    def _known_rows(self, data: Dataset, notes: list[str], validates: bool = False) -> Selection:
        if self.target.task == "regress":
            values = targets.true_values(data)
            if not self.config.data.drop_outliers or not len(far := outliers.find_outliers(values)):
                return range(data.rows)
            fate = "Validation leaves such rows out" if validates else "The test score counts such rows"
            notes.append(f"{outliers.describe_outliers(data, values, far)}. {fate}")
            return np.delete(np.arange(data.rows), far)
        encoded = targets.encode(data, self.target)
        known = np.flatnonzero(encoded != targets.UNKNOWN)
        if len(known) < data.rows:
            notes.append(
                f"{data.rows - len(known):,} sample(s) of {data.name} have a label that training lacks"
            )
        return known

    @cached_property
    def _test_stream(self) -> Stream:
        return Stream(self._test_part, self._reading, Crew())

    @property
    def _test(self) -> Dataset | None:
        """None if it is read in pieces."""
        return self._test_stream.whole

    def _check_test(self, notes: list[str]) -> int | None:
        """Read all of the test part now, so that a fault in it does not come to light after training."""
        try:
            if self._test is None:
                return check_pieces(self._test_stream, self.encoder.meter, self.target, notes)
            self._known_rows(self._test, notes)
        except targets.Unlabelled:
            if self._test_is_given:
                raise
            name = getattr(self._test_part, "path", self._test_part)
            notes.append(f"the test part, {name}, has no targets and is passed over; `igl predict` reads it")
            self._test_part = None
            return None
        for rows in self._test.passes(self.encoder.meter, range(self._test.rows)):
            self._test.inputs(self.encoder.meter, rows)
        notes += self._test.notes
        return self._test.rows

    @property
    def labels(self) -> list[str]:
        return list(self.target.labels)

    def describe(self) -> str:
        """What was read, each column's type, and the plan."""
        return "\n".join([*self._description, *describe_config(self.config, self.all_rows is not None)])

    def with_base(self, network: Network) -> Network:
        """`network`, after any that `--from` gave."""
        return join(self._frozen.on_shared_channels(), network) if self._frozen else network

    def model(self, network: Network, validated: Network | None = None) -> Predictor:
        """`network` pruned, with just the part of the encoder that it reads.

        If it has seen the validation rows, `validated` is one like it that has not.
        """
        unit = score_unit(self.config)
        network = self.with_base(prune(network) if family_of(self.config).prunable else network)
        validated = validated and self.with_base(validated)
        if self.target.task == "regress":
            target = self.target.model_copy(update={"unit": unit * self.target.unit})
        else:
            target = self.target.model_copy(update={"unit": unit, "zero_is_none": bool(self.problem.hidden)})
            device = "cuda" if self._backend and self._backend.name == "cuda" else "cpu"
            target = calibrate(target, validated or network, self._calibration, self.problem.channels, device)
        return Predictor(*compact(network, self.encoder), target)

    def test_metrics(
        self, model: Predictor, device: str = "cpu", witness: Callable[..., None] | None = None
    ) -> dict[str, float]:
        """A `witness` is given the model, the truth and the scores, unless they come in pieces."""
        if self._test_part is None:
            return {}
        metric = self.config.metric
        if self._test is None:
            report = evaluate(model, self._test_stream, device, self._needs_probabilities)
        else:
            truth, scores = model.truth_of(self._test), model.scores(self._test, device=device)
            if witness:
                witness(model, truth, scores)
            report = model.report(truth, scores, self._needs_probabilities)
        return {
            f"test_{name}": report[name] for name in ("accuracy", "r2", "baseline", metric) if name in report
        }


def _fingerprint(data: Dataset) -> str:
    truth = data.truth.content() if data.truth is not None else b""
    if data.weights is not None:  # A column of them is in the table's own fingerprint.
        truth += data.weights.tobytes()
    return hashlib.sha256((data.file_checksum or data.fingerprint)().encode() + truth).hexdigest()
