import json
import os
import shutil
import signal
import sys
from collections import Counter

import numpy as np
import pytest

import igl_dist
from igl_dist.cli.main import main
from igl_dist.data import readers
from igl_dist.data.kept import KeptPart, KeptSource
from igl_dist.data.sharded.sampled_rows import SampledRows
from igl_dist.data.sources import open_part
from igl_dist.data.tables.rows import TableRows
from igl_dist.errors import InputError, TrainingStopped
from igl_dist.job.preparing.prepared import prepare
from igl_dist.runs.heartbeat import read_heartbeat
from igl_dist.runs.sweep_folder import SweepReader, SweepWriter, trial_folder
from igl_dist.settings.loading import gather
from igl_dist.sweep import preview
from tests.data.sharded.cuts import sales, shrink, write
from tests.job.processes import igl, is_open_mpi, summary
from tests.sweep.tiny import DATA, REQUEST, SETTINGS, TRIALS, table


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep") / "out"
    return folder, igl_dist.sweep(DATA, folder, **REQUEST)


def test_the_winner_validates_best_and_alone_meets_the_test_data(swept):
    folder, outcome = swept
    rows = table(folder)
    assert [int(row["trial"]) for row in rows] == list(range(TRIALS))
    assert {row["state"] for row in rows} == {"finished", "pruned", "failed"}
    for row in rows:
        assert (row["state"] == "failed") == (row["model.weight_step"] == "9") == ("exceeds" in row["error"])
        if row["state"] != "failed":
            run = summary(trial_folder(folder, int(row["trial"])))
            assert [str(run[name]) for name in ("valid_accuracy", "packed_bytes", "digest")] == [
                row[name] for name in ("score", "packed_bytes", "digest")
            ]
            assert "test_accuracy" not in run
    best, model = outcome["best"], igl_dist.load(folder / "best")
    assert (best["state"], best["digest"]) == ("finished", model.digest)
    assert best["score"] == max(float(row["score"] or 0) for row in rows)
    assert outcome["front"][-1] == best
    assert summary(folder / "best")["test_accuracy"] == model.evaluate(DATA)["accuracy"]
    assert read_heartbeat(folder)["state"] == "finished"


def test_a_trial_is_a_training_with_its_values_and_a_pruned_one_repeats_from_its_config(swept, tmp_path):
    folder, outcome = swept
    best = outcome["best"]
    assert (
        igl_dist.train(DATA, tmp_path / "a", settings=SETTINGS | best["values"])["digest"] == best["digest"]
    )
    pruned = next(trial for trial in outcome["trials"] if trial["state"] == "pruned")
    run = trial_folder(folder, pruned["trial"])
    again = igl_dist.train(
        DATA, tmp_path / "b", config=run / "config.toml", settings={"job.device": "reference"}
    )
    assert (again["digest"], again["waves"]) == (pruned["digest"], 1)


def test_a_sweep_that_was_killed_and_then_signalled_ends_as_an_unbroken_one(swept, tmp_path):
    """What a kill leaves on several ranks: gaps among the ended trials, half a record, stale run folders."""
    folder = shutil.copytree(swept[0], tmp_path / "out")
    kept = [
        line
        for line in (folder / "trials.jsonl").read_text().splitlines()
        if line and (number := json.loads(line).get("number", 0)) < 15 and (number != 12 or "running" in line)
    ]
    (folder / "trials.jsonl").write_text("\n".join([*kept, '{"kind": "trial", "num']))

    def stop(record):
        if record["trial"] == 12 and record["kind"] == "start":
            os.kill(os.getpid(), signal.SIGUSR1)

    with pytest.raises(TrainingStopped, match=r"after 1[45] of 17 trials"):
        igl_dist.sweep(DATA, folder, **REQUEST, callbacks=[stop])
    assert read_heartbeat(folder)["state"] == "stopped"
    assert igl_dist.sweep(DATA, folder, **REQUEST)["best"]["digest"] == swept[1]["best"]["digest"]
    assert table(folder) == table(swept[0])
    with pytest.raises(InputError, match="a sweep with another seed"):
        igl_dist.sweep(DATA, folder, **REQUEST | {"settings": SETTINGS | {"seed": 1}})


def test_ranks_give_the_same_trials_and_a_part_of_them_can_train(swept, tmp_path):
    environment = (
        {"MPI4PY_LIBMPI": "libmpi.so.40"} if is_open_mpi() else {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
    )
    job = igl(tmp_path, ranks=3, module="tests.sweep.on_ranks", environment=environment)
    assert "rank 0 has waited 0.5 s for the other ranks" in job.stderr, job.stderr
    assert job.returncode == 2 and not (tmp_path / "alone").exists()

    assert table(tmp_path / "three") == table(swept[0])
    assert {trial.group for trial in SweepReader(tmp_path / "three").trials.values()} == {0, 1, 2}
    assert igl_dist.load(tmp_path / "three" / "best").digest == swept[1]["best"]["digest"]
    assert table(tmp_path / "pair") == table(swept[0])[:4]
    assert summary(tmp_path / "pair" / "best")["ranks"] == 2

    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(3)]
    assert [(own["summary"]["ranks"], bool(own["heard"])) for own in ranks] == [
        (2, True),
        (2, False),
        (1, True),
    ]
    endings = {tuple(own["summary"][name] for name in ("digest", "waves", "stop_reason")) for own in ranks}
    assert [ending[1:] for ending in endings] == [(1, "callback")]


def test_a_table_is_read_once_and_encoded_once_for_each_encoder(tmp_path, monkeypatch):
    """Its many categories are ranked by the target, which the fitting leaves behind in the data."""
    random = np.random.default_rng(0)
    rows = zip(random.normal(size=600).round(3), random.integers(0, 90, 600), strict=True)
    lines = ["x,shop,label", *(f"{x},s{shop},{'ab'[int(x + shop % 2 > 0.5)]}" for x, shop in rows)]
    (data := tmp_path / "table.csv").write_text("\n".join(lines))
    calls = Counter()
    for owner, name in ((readers, "read_table"), (TableRows, "fit_meter"), (TableRows, "measure_blind")):
        own = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, own=own: calls.update([own.__name__]) or own(*given))
    settings = SETTINGS | {"data.knots": 5, "model.trees": 4}
    vary = {"data.knots": [5, 9], "data.ramps": "1..2"}
    outcome = igl_dist.sweep(data, tmp_path / "out", 4, vary=vary, settings=settings, quiet=True)
    assert calls == {"read_table": 1, "fit_meter": 2, "measure_blind": 4}
    assert len({trial["digest"] for trial in outcome["trials"]}) == 4
    last = outcome["trials"][-1]
    assert (
        igl_dist.train(data, tmp_path / "run", settings=settings | last["values"])["digest"] == last["digest"]
    )


def test_a_long_table_is_kept_too_and_gives_the_problems_that_a_fresh_reading_does(tmp_path, monkeypatch):
    shrink(monkeypatch)
    data, calls = write(tmp_path / "sales", sales(), (450,)), Counter()
    tried = [
        {"data.knots": 9, "data.ramps": 1},
        {"data.knots": 9},
        {"data.knots": 5},
        {"data.knots": 5, "seed": 1},
    ]

    def outcomes(source):
        each = (prepare(source, gather(None, (), SETTINGS | values)) for values in tried)
        return [(own.encoder, own.fingerprint, own.problem.train.measurements.tobytes()) for own in each]

    fresh = outcomes(data)
    for name in ("__init__", "encode"):
        own = getattr(SampledRows, name)
        monkeypatch.setattr(
            SampledRows, name, lambda *given, own=own: calls.update([own.__name__]) or own(*given)
        )
    assert outcomes(KeptSource("sales", {"train": KeptPart(data, open_part)})) == fresh
    assert calls == {"__init__": 2, "encode": 3}


def test_the_command_searches_around_the_defaults_within_a_budget(tmp_path, capsys):
    flags = ["--max-bytes", "150", "--max-ram", "600", "--metric", "log_loss", "--sweeps", "1"]
    fixed = ["--device", "reference", "--set", "search.rewirings=3", "search.batch=128", "search.pool=128"]
    fixed += ["model.scale=1", "model.max_weight=4", "model.trees=64"]
    with pytest.raises(SystemExit) as ended:
        main(["sweep", DATA, "--out", str(tmp_path), "--trials", "3", *flags, *fixed])
    said, rows = capsys.readouterr(), table(tmp_path)
    assert ended.value.code == 0, said.err
    assert "--set data.validation=0.3" in said.err and "test log_loss" in said.out
    assert {"model.depth", "loss.strength"} < rows[0].keys() and "stop.sweeps" not in rows[0]
    for model in (igl_dist.load(trial_folder(tmp_path, number)) for number in range(3)):
        assert model.packed_bytes <= 150 and model.ram_bytes <= 600
    assert igl_dist.load(tmp_path / "best").digest == min(rows, key=lambda row: float(row["score"]))["digest"]


@pytest.mark.parametrize(
    ("data", "settings", "present", "absent"),
    [
        ("synthetic:3000x4", {}, "--set model.topology=cascade", "model.depth"),
        ("synthetic:3000x4", {}, "loss.strength=0.00111..0.0025", "gate_cost=0.125"),
        ("synthetic:3000x4", {"effort": "high"}, "gate_cost=0.125..2.0", "loss.strength"),
        ((np.eye(40), np.arange(40) / 7), {}, "model.depth", "loss.margin"),
        (
            (np.arange(640, dtype=np.uint8).reshape(40, 4, 4), np.arange(40) % 2),
            {},
            "augment.rotate",
            "ramps",
        ),
        (
            ([f"a {word} film of part {n}" for n in range(20) for word in ("good", "bad")], [0, 1] * 20),
            {},
            "augment.dropout",
            "noise",
        ),
        (DATA, {"model.topology": "layered"}, "model.trees", "model.depth"),
    ],
    ids=["large table", "slow learners", "slow already", "regression", "images", "text", "layers"],
)
def test_the_default_space_follows_the_data_and_the_family(data, settings, present, absent):
    searched = preview(data, 5, settings=settings).partition("Searching:")[2]
    assert present in searched and absent not in searched


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"trials": 0}, "--trials takes a whole number"),
        ({"ranks_per_trial": 2}, "does not divide the job's 1 rank"),
        ({"settings": SETTINGS | {"data.validation": 0}}, "there are none; use --valid or --folds"),
        ({"test": "nothing.csv"}, "there is no file"),
        ({"callbacks": print}, "a list of functions"),
    ],
)
def test_bad_input_leaves_no_folder(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        igl_dist.sweep(DATA, tmp_path / "out", **REQUEST | changes)
    assert not (tmp_path / "out").exists()


def test_a_sweep_without_optuna_without_room_or_without_a_model_says_so(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"every trial failed; the first: model\.weight_step exceeds"):
        igl_dist.sweep(DATA, tmp_path / "a", **REQUEST | {"trials": 2, "vary": "model.weight_step=9,10"})

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(SweepWriter, "record", full)
    with pytest.raises(OSError, match="No space left"):
        igl_dist.sweep(DATA, tmp_path / "b", **REQUEST)
    assert read_heartbeat(tmp_path / "b")["state"] == "failed"
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(InputError, match=r"igl-dist\[sweep\]"):
        igl_dist.sweep(DATA, tmp_path / "c", **REQUEST)


def test_the_name_is_the_package_and_still_the_function():
    assert igl_dist.sweep is sys.modules["igl_dist.sweep"]
    assert igl_dist.sweep.__call__ is igl_dist.__getattr__("sweep")
