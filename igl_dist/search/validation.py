"""Scores the model on the held-out rows, which every rank takes a share of."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from igl_dist.search import measures
from igl_dist.search.layer import LayerSearch
from igl_dist.search.loss.contract import WEIGHT_ONE, Objective
from igl_dist.search.loss.objective import loss_unit, score_unit
from igl_dist.search.loss.reference import Integers, residuals, sample_losses
from igl_dist.search.mistakes import describe_confusion, residual_spacing
from igl_dist.search.pool.contract import Pool
from igl_dist.search.problem import TARGET_ONE
from igl_dist.search.records import Validation
from igl_dist.search.weighing import RowSums, combine

MAX_ERROR = 1 << 16  # so that squared errors sum within 63 bits

# Lower is better: the metric, then the loss. Without one, the errors by class weight or the squared error.
Standing = tuple[int, int]


def pool_scores(search: LayerSearch, pool: Pool, wave: int) -> tuple[Integers, Integers]:
    """The slots of a plain pool that this rank scores, and [scores, those slots] after `wave` waves."""
    workspace, own = search.workspace, np.arange(pool.layout.slots)[pool.span]
    search.plan(wave)
    workspace.controls.send()
    pool.reset_scores()
    search.forward(pool)
    scores = workspace.backend.download(pool.own_scores)[:, own].astype(np.int64)
    return own, scores + workspace.backend.download(workspace.bias)[:, None]


class Validator:
    def __init__(self, search: LayerSearch) -> None:
        self._search = search
        self._workspace = workspace = search.workspace
        self._samples = valid = workspace.problem.valid
        self._pool = workspace.open_pool(valid)
        self._pool.load()
        self._own = np.arange(len(valid.targets))[self._pool.span]
        # Scores are reported by the rows' own weights, and without a metric ranked by their classes' too.
        exchange, classes = workspace.exchange, workspace.weighing.classes
        self._reported = RowSums(valid.weights, self._own, exchange)
        self._weights = None if valid.weights is None else valid.weights[self._own].astype(np.int64)
        self._ranked = RowSums(combine(valid, classes, exchange), self._own, exchange)
        loss = replace(workspace.loss, scores=workspace.problem.classes)
        self._loss = replace(loss, objective=Objective.CROSS_ENTROPY) if loss.classifies else loss

    def validate(self, wave: int) -> tuple[Validation, Standing]:
        scores = pool_scores(self._search, self._pool, wave)[1][: self._loss.scores]
        targets = self._samples.targets[self._own].astype(np.int64)

        losses = sample_losses(self._loss, scores, targets)
        mean = self._reported.mean(losses) / loss_unit(self._loss.objective)
        judge = self._judge_classes if self._loss.classifies else self._judge_values
        return judge(Validation(wave, 0.0, mean, None, None), losses, scores, targets)

    def _judge_classes(
        self, validation: Validation, losses: Integers, scores: Integers, targets: Integers
    ) -> tuple[Validation, Standing]:
        metric, predicted = self._workspace.config.metric, scores.argmax(axis=0)
        confusion = self._confusion(targets, predicted, 1)
        weighed = confusion if self._weights is None else self._confusion(targets, predicted, self._weights)
        masses = measures.class_counts(weighed)
        loss, missed = self._ranked.total(losses), self._ranked.total((predicted != targets) * WEIGHT_ONE)
        validation = replace(
            validation,
            score=sum(masses[2]) / sum(masses[0]),
            baseline=max(masses[0]) / sum(masses[0]),
            counts=measures.class_counts(confusion),
            **describe_confusion(confusion),
        )
        if metric is None:
            return validation, (loss, missed) if self._search.kept_by_loss else (missed, loss)
        if metric == "log_loss":
            return replace(validation, judged=validation.loss), (self._reported.total(losses), missed)
        share = self._auc(scores, targets) if metric == "auc" else measures.class_share(metric, masses)
        judged = None if share is None else share / measures.SHARE_ONE
        return replace(validation, judged=judged), (-(share or 0), loss)

    def _confusion(self, targets: Integers, predicted: Integers, weights: Integers | int) -> Integers:
        cells = np.zeros((self._loss.scores, self._loss.scores), np.int64)
        np.add.at(cells, (targets, predicted), weights)
        return self._workspace.exchange.sum_validation(cells)

    def _auc(self, scores: Integers, targets: Integers) -> int | None:
        """Ranking needs every rank's rows."""
        weights = np.ones_like(targets) if self._weights is None else self._weights
        rows = np.zeros((2 + len(scores), self._samples.total), np.int64)
        own = np.vstack([targets, weights, measures.beliefs(self._loss, scores)])
        rows[:, self._samples.first + self._own] = own
        rows = self._workspace.exchange.sum_validation(rows)
        return measures.auc(rows[2:], rows[0], rows[1])

    def _judge_values(
        self, validation: Validation, losses: Integers, scores: Integers, targets: Integers
    ) -> tuple[Validation, Standing]:
        metric, unit = self._workspace.config.metric, self._workspace.problem.target_unit
        errors, average = np.minimum(residuals(self._loss, scores, targets), MAX_ERROR), self._reported.mean
        squared = average(errors**2)
        r2 = 1 - squared / max(average(targets**2) - average(targets) ** 2, 1 / self._samples.total)
        judged = {"r2": r2, "rmse": unit * squared**0.5, "mae": unit * average(errors)}.get(metric or "")
        validation = replace(validation, score=r2, residuals=self._pairs(scores, targets), judged=judged)
        ranked = errors * TARGET_ONE if metric == "mae" else errors**2
        return validation, (self._ranked.total(ranked), self._ranked.total(losses))

    def _pairs(self, scores: NDArray[np.int64], targets: NDArray[np.int64]) -> list[tuple[float, float]]:
        """Evenly spaced (target, prediction) pairs."""
        spacing = residual_spacing(self._samples.total)
        rows = self._samples.first + self._own
        shown = rows % spacing == 0
        pairs = np.zeros((-(-self._samples.total // spacing), 2), np.int64)
        pairs[rows[shown] // spacing] = np.stack([targets[shown], scores[0, shown]], axis=1)
        unit = score_unit(self._workspace.config)
        return [
            (round(target / TARGET_ONE, 3), round(score * unit / TARGET_ONE, 3))
            for target, score in self._workspace.exchange.sum_validation(pairs).tolist()
        ]
