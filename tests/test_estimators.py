import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from igl_dist import IGLClassifier, IGLRegressor, InputError, load
from tests.data.samples import reviews, shop_table

QUICK = {
    "trees": 16,
    "depth": 2,
    "strength": 0.3,
    "sweeps": 2,
    "threads": 1,
    "device": "cpu",
    "settings": {"model.scale": 3, "search.pool": 512, "search.wave": 4, "search.validations": 1},
}


@pytest.mark.parametrize("kind", [IGLClassifier, IGLRegressor])
def test_scikit_learns_checks(kind):
    # The checks fit 80 times, on so few rows that the time goes by the number of waves.
    estimator = kind(**QUICK | {"trees": 12, "settings": QUICK["settings"] | {"search.wave": 12}})
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_frames_match_by_name_and_survive_pickling(tmp_path):
    frame = shop_table()
    inputs, labels = frame.drop(columns="label"), frame["label"]
    fitted = IGLClassifier(**QUICK).fit(inputs, labels)
    assert fitted.score(inputs, labels) > 0.8
    shuffled = frame[frame.columns[::-1]]
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(shuffled), fitted.predict(inputs))
    fitted.model_.save(tmp_path / "model.safetensors")
    assert np.array_equal(load(tmp_path / "model.safetensors").predict(inputs), fitted.predict(inputs))
    assert clone(fitted).fit(inputs, labels).model_.digest == fitted.model_.digest


def test_a_pickled_estimator_predicts_without_gpu_or_mpi_libraries(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(80, 3))
    (tmp_path / "fitted").write_bytes(pickle.dumps(IGLRegressor(**QUICK).fit(inputs, inputs[:, 0])))
    program = (
        "import pickle, sys; fitted = pickle.load(open(sys.argv[1], 'rb')); fitted.predict([[0, 1, 2]]);"
        "print([name for name in ('cupy', 'mpi4py', 'numba') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "fitted"], text=True) == "[]\n"


def test_sparse_and_dense_give_one_model():
    matrix = scipy.sparse.random_array((200, 6), density=0.4, rng=0).tocsr()
    labels = matrix.toarray()[:, 2] > 0
    sparse, dense = (IGLClassifier(**QUICK).fit(inputs, labels) for inputs in (matrix, matrix.toarray()))
    assert sparse.model_.digest == dense.model_.digest
    assert sparse.score(matrix, labels) > 0.9


def test_texts_as_they_are_and_through_a_wide_vectoriser():
    texts, labels = reviews()
    assert IGLClassifier(**QUICK).fit(texts, labels).score(pd.Series(texts), labels) > 0.9
    pipeline = make_pipeline(
        HashingVectorizer(n_features=1 << 16, token_pattern=r"\S+"), IGLClassifier(**QUICK)
    )
    assert pipeline.fit(texts, labels).score(texts, labels) > 0.9


def test_a_wide_sparse_matrix_is_read_by_presence():
    counts = scipy.sparse.random_array((300, 300), density=0.01, rng=0).tolil()
    labels = np.arange(300) % 2 == 1
    counts[labels, 7] = np.arange(1, 151)
    counts[~labels, 7] = 0
    assert IGLClassifier(**QUICK).fit(counts.tocsr(), labels).score(counts.tocsr(), labels) > 0.98


def test_grid_search_finds_the_larger_model():
    inputs = np.random.default_rng(0).normal(size=(300, 4))
    search = GridSearchCV(IGLRegressor(**QUICK), {"trees": np.array([1, 16])}, cv=2).fit(
        inputs, inputs.sum(axis=1)
    )
    assert search.best_params_ == {"trees": 16}
    assert search.best_score_ > 0.6


def test_class_weights_raise_the_recall_of_a_rare_class():
    random = np.random.default_rng(0)
    rare = random.random(3000) < 0.05
    inputs = random.normal(size=(3000, 2)) + rare[:, None] * 0.8
    plain, balanced = (
        IGLClassifier(**QUICK, class_weight=weight).fit(inputs, rare).predict(inputs[rare]).mean()
        for weight in (None, "balanced")
    )
    assert balanced > plain + 0.3


def test_probabilities_are_calibrated_despite_the_margin():
    random = np.random.default_rng(0)
    inputs = random.integers(0, 2, (4000, 1))
    labels = random.random(4000) < np.where(inputs[:, 0], 0.8, 0.2)
    fitted = IGLClassifier(**QUICK | {"settings": {"loss.margin": 3.0}}).fit(inputs, labels)
    assert fitted.predict_proba([[0], [1]])[:, 1] == pytest.approx([0.2, 0.8], abs=0.08)


def test_a_signal_cut_into_windows_gets_one_prediction():
    labels = np.arange(4) % 2
    signals = np.sin(np.arange(3000) * (0.3 + labels[:, None, None]) + np.arange(4)[:, None, None])
    fitted = IGLClassifier(**QUICK).fit(signals, labels)
    assert fitted.model_.encoder.meter.window
    assert np.array_equal(fitted.predict(signals), labels)
    with pytest.raises(InputError, match="predicts each row"):
        IGLClassifier(settings={"data.window": 8}, device="cpu").fit(
            signals[:2, 0].T, np.arange(3000) // 1500
        )


def test_pandas_own_types_and_the_targets_name_are_kept():
    frame = shop_table().assign(band=lambda table: pd.cut(table["price"], 2), shop=1)
    frame["dear"] = frame["band"].cat.codes.astype("Int64")
    with pytest.warns(UserWarning, match="left out, as constant.*'shop'"):
        fitted = IGLClassifier(**QUICK).fit(frame[["band", "shop"]], frame["dear"])
    assert fitted.model_.labels == ["0", "1"]
    assert fitted.model_.evaluate(frame)["accuracy"] == 1


def test_a_device_among_the_settings_holds_unless_the_parameter_names_one():
    options = {"trees": 4, "sweeps": 1, "settings": {"job.device": "reference"}}
    data = np.arange(40)[:, None], np.arange(40) // 20
    assert IGLClassifier(**options).fit(*data).device_ == "reference"
    assert IGLClassifier(device="cpu", **options).fit(*data).device_ == "cpu"


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_values_given_to_the_classifier_are_pointed_to_the_regressor():
    with pytest.raises(InputError, match=r"y has 2,000 classes.*IGLRegressor"):
        IGLClassifier().fit(np.arange(2000)[:, None], np.arange(2000))


def test_a_lone_class_is_named_by_its_label():
    with pytest.warns(UserWarning, match="single sample") as caught:
        IGLClassifier(**QUICK).fit(np.arange(201)[:, None], [1, 2] * 100 + [3])
    assert [str(one.message)[-3:] for one in caught if "single sample" in str(one.message)] == ["'3'"]


def test_an_unknown_setting_is_named():
    with pytest.raises(InputError, match=r"did you mean 'augment\.noise'"):
        IGLRegressor(settings={"augment.nose": 1}).fit([[0], [1]], [0, 1])


@pytest.mark.gpu
def test_the_gpu_trains_the_cpus_model():
    frame = shop_table()
    cpu, gpu = (
        IGLClassifier(**QUICK | {"device": device}).fit(frame.drop(columns="label"), frame["label"])
        for device in ("cpu", "cuda")
    )
    assert gpu.device_ == "cuda"
    assert pickle.loads(pickle.dumps(gpu)).model_.digest == cpu.model_.digest


def blobs(seed, labels, rows=300):
    random = np.random.default_rng(seed)
    kinds = random.integers(len(labels), size=rows)
    return random.normal(size=(rows, 3)) + 5 * np.eye(3)[kinds], np.array(labels)[kinds]


@pytest.mark.parametrize("kind", [IGLClassifier, IGLRegressor])
def test_sample_weights_decide_between_rows_that_disagree(kind):
    inputs, trusted = np.random.default_rng(0).normal(size=(600, 1)), np.arange(600) % 3 == 0
    targets = ((inputs[:, 0] > 0) == trusted).astype(int)
    fitted = kind(**QUICK).fit(inputs, targets, sample_weight=trusted + 0.001)
    assert np.rint(fitted.predict([[-1], [1]])).tolist() == [0, 1]


def test_a_weight_of_zero_is_the_same_as_no_row():
    inputs, labels = blobs(0, ["a", "b", "c"])
    kept = np.arange(300) % 4 > 0
    weighted = IGLClassifier(**QUICK).fit(inputs, labels, sample_weight=kept * 0.3)
    assert weighted.model_.digest == IGLClassifier(**QUICK).fit(inputs[kept], labels[kept]).model_.digest


def test_an_eval_set_is_what_validates():
    (inputs, labels), (held, truth) = blobs(0, ["b", "c", "a"]), blobs(1, ["b", "a"])
    weights = np.arange(300)
    for eval_set, counted in (([(held, truth)], None), ((held, truth, weights), weights)):
        fitted = IGLClassifier(**QUICK).fit(inputs, labels, eval_set=eval_set)
        assert fitted.validation_score_ == pytest.approx(fitted.score(held, truth, sample_weight=counted))
    with pytest.raises(InputError, match="eval_set must be one tuple"):
        fitted.fit(inputs, labels, eval_set=[(held, truth)] * 2)
    with pytest.raises(InputError, match="none of the labels in eval_set"):
        fitted.fit(inputs, labels, eval_set=(held, np.arange(300)))


def test_groups_keep_validation_from_flattering():
    random, people = np.random.default_rng(0), np.arange(60).repeat(10)
    inputs, labels = random.normal(size=(60, 20))[people], random.integers(2, size=60)[people]
    assert IGLClassifier(**QUICK).fit(inputs, labels).validation_score_ > 0.9
    grouped = IGLClassifier(**QUICK).fit(inputs, labels, groups=[f"person {one}" for one in people])
    assert grouped.validation_score_ < 0.8


def test_warm_start_adds_trees_and_a_class():
    fitted = IGLClassifier(**QUICK, warm_start=True).fit(*blobs(0, ["oak", "pine"]))
    first, labels = fitted.model_, ["oak", "pine", "alder"]
    fitted = pickle.loads(pickle.dumps(fitted)).fit(*blobs(1, labels))
    assert fitted.classes_.tolist() == fitted.model_.labels == sorted(labels)
    assert len(fitted.model_.network.readout) > len(first.network.readout)
    assert fitted.score(*blobs(2, labels)) > 0.93
    with pytest.warns(UserWarning, match="no sample of 'alder'"):
        fitted.fit(*blobs(3, labels[:2]))
    assert fitted.set_params(warm_start=False).fit(*blobs(0, labels[:2])).model_.digest == first.digest


def test_warm_start_follows_a_target_that_has_moved():
    inputs = np.random.default_rng(0).normal(size=(300, 2))
    fitted = IGLRegressor(**QUICK, warm_start=True).fit(inputs, inputs[:, 0])
    assert fitted.fit(inputs, inputs.sum(axis=1) + 1).score(inputs, inputs.sum(axis=1) + 1) > 0.85


def test_one_heavy_row_does_not_keep_cascades_from_learning_the_rest():
    inputs = np.random.default_rng(0).normal(size=(4000, 3))
    values, weights = inputs[:, 0] * inputs[:, 1] + inputs[:, 2], np.r_[1000, np.ones(2999)]
    fitted = IGLRegressor(effort="low", threads=1, device="cpu").fit(inputs[:3000], values[:3000], weights)
    assert fitted.config_.model.topology == "cascade"
    assert fitted.score(inputs[3000:], values[3000:]) > 0.85
