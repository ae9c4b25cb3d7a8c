"""The config, stopped runs, study and pickles that the release wrote still open and continue."""

import hashlib
import json
import pickle
import shutil
import tomllib

import numpy as np
import pandas
import pytest
from safetensors.numpy import load_file, save_file
from sklearn.base import clone

import igl_dist
from igl_dist.runs.reader import read_records
from tests.release.support import (
    CHECKPOINT_KEY,
    EXPECTED,
    WRITTEN,
    algorithm_is_the_releases,
    checkpoint_header,
    csv_rows,
    igl,
    present_hardware,
    read_json,
)

RUNS = EXPECTED["runs"]
NOTE = "digest may differ"
# How far below the release's score another version of the search may end, on models this small.
SCORE_SLACK = 0.15
INPUTS = ["age", "visits", "plan"]


def data_of(name):
    return "digits" if RUNS[name]["data"] == "digits" else WRITTEN / RUNS[name]["data"]


def copy_run(name, tmp_path):
    return shutil.copytree(WRITTEN / "stopped" / name, tmp_path / name)


def resume(name, run, device="cpu"):
    """Checks that the run ends well. Returns its summary, and whether the note is on screen and on record."""
    outcome = igl("train", data_of(name), "--out", run, "--resume", "--device", device)
    summary, expected = read_json(run / "summary.json"), RUNS[name]
    assert summary["stop_reason"] == "sweeps"
    assert read_json(run / "heartbeat.json")["state"] == "finished"
    assert summary[expected["metric"]] >= expected["score"] - SCORE_SLACK
    assert igl_dist.load(run).digest == summary["digest"]
    waves = [record["wave"] for record in read_records(run, "progress")]
    assert waves == sorted(set(waves)) and waves[-1] == summary["waves"]
    on_screen = NOTE in " ".join(outcome.stderr.split())
    on_record = any(NOTE in record["message"] for record in read_records(run, "warning"))
    return summary, (on_screen, on_record)


def lower_the_algorithm(path):
    header, arrays = checkpoint_header(path), load_file(path)
    header["content"]["algorithm"] -= 1
    checksum = hashlib.sha256(json.dumps(header["content"]).encode())
    for name, array in sorted(arrays.items()):
        checksum.update(repr((name, array.dtype.str, array.shape)).encode())
        checksum.update(array.tobytes())
    save_file(arrays, path, {CHECKPOINT_KEY: json.dumps(header | {"sha256": checksum.hexdigest()})})


def test_the_config_file_repeats_its_run(tmp_path):
    igl("train", data_of("forest"), "--config", WRITTEN / "config.toml", "--out", tmp_path, "--device", "cpu")
    stored, used = (tomllib.loads((folder / "config.toml").read_text()) for folder in (WRITTEN, tmp_path))
    for table, content in stored.items():
        assert content.items() <= used[table].items() if isinstance(content, dict) else content == used[table]
    if algorithm_is_the_releases():
        assert read_json(tmp_path / "summary.json")["digest"] == RUNS["forest"]["digest"]


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_opens(name, tmp_path):
    run = copy_run(name, tmp_path)
    inspected = igl("inspect", run, "--json")
    assert json.loads(inspected.stdout)["digest"] == read_json(run / "summary.json")["digest"]
    assert "Warning" in inspected.stderr  # that the run has not finished
    assert read_records(run, "progress")[-1]["wave"] == RUNS[name]["stopped_at"]
    assert len(read_records(run, "refit")) == (name == "second-fit")
    preview = igl("train", data_of(name), "--out", run, "--resume", "--dry-run", "--device", "cpu").stdout
    assert f"resume at wave {RUNS[name]['stopped_at']}" in preview


@pytest.mark.parametrize(
    ("name", "device"),
    [
        *((name, "cpu") for name in RUNS),
        *((name, "reference") for name in RUNS if name != "defaults"),  # That one is too large for it.
        *(pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in RUNS),
    ],
)
def test_a_stopped_run_resumes_to_its_end(name, device, tmp_path):
    summary, noted = resume(name, copy_run(name, tmp_path), device)
    assert summary["resumed_at_wave"] == RUNS[name]["stopped_at"]
    if algorithm_is_the_releases():
        assert (summary["digest"], summary["waves"]) == (RUNS[name]["digest"], RUNS[name]["waves"])
        assert noted == (False, False)
    else:
        assert noted == (True, True)


@pytest.mark.parametrize("name", ["defaults", "second-fit"])
def test_a_run_of_an_older_algorithm_finishes_with_a_note(name, tmp_path):
    run = copy_run(name, tmp_path)
    for path in run.glob("checkpoint*.safetensors"):
        lower_the_algorithm(path)
    summary, noted = resume(name, run)
    assert noted == (True, True)
    assert summary["resumed_at_wave"] == RUNS[name]["stopped_at"]


def test_the_study_continues(tmp_path):
    study = shutil.copytree(WRITTEN / "study", tmp_path / "study")
    before = csv_rows((study / "scaling.csv").read_text())
    summaries = [*study.glob("runs/*/summary.json"), *study.glob("shares/*/share.json")]
    for path in summaries:  # A study continues only on the hardware that it began on.
        path.write_text(json.dumps(read_json(path) | {"hardware": present_hardware()}))
    kept = [path.read_bytes() for path in summaries]
    command = ["scale", WRITTEN / "customers.csv", "--config", WRITTEN / "config.toml", "--out", study]
    command += ["--device", "reference", "--ranks", "1,2", "--repeats", 1]

    if algorithm_is_the_releases():
        igl(*command, "--shard", "samples,1x2", "--project", 4)
        rows = {(row["kind"], row["shard"]): row for row in csv_rows((study / "scaling.csv").read_text())}
        assert rows.pop(("measured", "1x2"))["digest"] == RUNS["forest"]["digest"]
        assert len(rows) == len(before) == 3
        for earlier in before:
            row = rows[earlier["kind"], earlier["shard"]]
            assert earlier.keys() <= row.keys()
            assert (row["seconds"], row["digest"]) == (earlier["seconds"], earlier["digest"])
        assert (study / "scaling.svg").exists()
    else:  # Times and digests of two searches do not compare.
        assert "version of the algorithm" in igl(*command, "--shard", "samples", status=2).stderr
    assert [path.read_bytes() for path in summaries] == kept


def unpickle(name):
    return pickle.loads((WRITTEN / f"{name}.pickle").read_bytes())


@pytest.mark.filterwarnings("error:Pydantic serializer warnings")
@pytest.mark.parametrize(
    ("name", "kind", "target"),
    [("classifier", "IGLClassifier", "churned"), ("regressor", "IGLRegressor", "spend")],
)
def test_a_pickled_estimator_predicts_saves_and_fits_again(name, kind, target, tmp_path):
    estimator, expected = unpickle(name), EXPECTED["estimators"][name]
    new = pandas.read_csv(WRITTEN / "new.csv")[INPUTS]
    assert isinstance(estimator, getattr(igl_dist, kind))
    assert estimator.predict(new).tolist() == expected["predictions"]
    assert pickle.loads(pickle.dumps(estimator)).predict(new).tolist() == expected["predictions"]
    assert (estimator.validation_score_, estimator.device_) == (expected["validation_score"], "cpu")
    assert estimator.config_.model.trees == estimator.get_params()["trees"] == 16

    estimator.model_.save(tmp_path / "model.safetensors")
    assert igl_dist.load(tmp_path / "model.safetensors").digest == expected["digest"]

    table = pandas.read_csv(WRITTEN / "customers.csv")
    fitted = clone(estimator).fit(table[INPUTS], table[target])
    assert fitted.validation_score_ >= expected["validation_score"] - SCORE_SLACK
    if algorithm_is_the_releases():
        assert fitted.model_.digest == expected["digest"]


def test_the_pickled_classifier_gives_the_same_probabilities():
    found = unpickle("classifier").predict_proba(pandas.read_csv(WRITTEN / "new.csv")[INPUTS])
    np.testing.assert_allclose(found, EXPECTED["estimators"]["classifier"]["probabilities"], rtol=1e-12)
