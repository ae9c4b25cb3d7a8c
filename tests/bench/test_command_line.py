import json
from xml.etree import ElementTree

import pytest

from igl_dist.bench import catalogue, presets, runner
from igl_dist.bench.ablations import passes, sweeps
from igl_dist.bench.context import Unavailable
from igl_dist.bench.report import Report
from igl_dist.cli.main import main

TINY = ["model.trees=16", "model.depth=2", "search.wave=8", "search.rewirings=7", "stop.sweeps=2"]
TINY += ["search.pool=1500", "search.batch=512", "search.final_batch=512", "loss.strength=0.5"]


@pytest.fixture
def bench(capsys):
    def run(*arguments, settings=()):
        options = [f"--set={setting}" for setting in settings]
        with pytest.raises(SystemExit) as stopped:
            main(["bench", "--device", "cpu", "--threads", "1", *map(str, arguments), *options])
        printed = capsys.readouterr()
        return stopped.value.code, printed.out, printed.err

    return run


def succeeds(context):
    return Report({"Seeds": [{"seeds": len(context.seeds(3))}]}, {"it adds up": True})


def is_wrong(context):
    return Report(checks={"it adds up": False})


def crashes(context):
    raise RuntimeError("the kernel broke")


def stops_halfway(context):
    context.publish(Report({"Cases": [{"case": "the first"}]}))
    raise KeyboardInterrupt if context.repeats else RuntimeError("the second broke")


def lacks(context):
    raise Unavailable("there is no telescope")


@pytest.fixture
def toys(monkeypatch):
    monkeypatch.setattr(runner.pkgutil, "resolve_name", lambda name: globals()[name.rpartition(".")[2]])
    for name in ("crashes", "is_wrong", "lacks", "succeeds"):
        monkeypatch.setitem(catalogue.BENCHMARKS, name, catalogue.Benchmark(name, "A toy.", group="toys"))


def test_with_no_name_it_profiles_digits_and_says_what_it_skipped(bench):
    status, out, _ = bench("--json", "--repeats", 2, settings=TINY)
    results = json.loads(out)
    profile = results["benchmarks"]["profile"]
    figures = {row["measure"]: row["value"] for row in profile["tables"]["Profile of defaults on digits"]}
    assert status == 0 and all(profile["checks"].values()) and profile["checks"]
    assert len(figures["train seconds"]["values"]) == 2 and figures["test accuracy %"]["low"] > 40
    assert figures["tabulated evaluations"]["low"] > 0 == figures["direct evaluations"]["high"]
    assert 1 < figures["mean chain size"]["median"] <= 2
    assert profile["details"]["config"]["model.trees"] == 16
    assert results["benchmarks"]["kernels"]["status"] == "skipped"
    assert results["machine"]["cpu"] and "numpy" in results["machine"]["versions"]


def test_a_failure_loses_no_other_result(bench, toys, tmp_path):
    status, out, _ = bench("toys", "--out", tmp_path / "new" / "all.json", "--repeats", 7)
    outcomes = json.loads((tmp_path / "new" / "all.json").read_text())["benchmarks"]
    assert status == 1 and "FAILED: it adds up" in out and "the kernel broke" in out
    assert [outcome["status"] for outcome in outcomes.values()] == ["failed", "wrong", "skipped", "done"]
    assert outcomes["succeeds"]["tables"] == {"Seeds": [{"seeds": 7}]}
    assert bench("--from", tmp_path / "new" / "all.json")[:2] == (status, out)


@pytest.mark.parametrize(("options", "ending"), [([], "Failed"), (["--repeats", 1], "Unfinished")])
def test_finished_cases_outlast_their_benchmark(bench, toys, monkeypatch, tmp_path, options, ending):
    monkeypatch.setitem(catalogue.BENCHMARKS, "halfway", catalogue.Benchmark("stops_halfway", "A toy."))
    assert "| the first |" in bench("halfway", "--out", tmp_path / "half.json", *options)[2]
    status, out, _ = bench("--from", tmp_path / "half.json")
    assert status == 1 and "| the first |" in out and ending in out


@pytest.mark.parametrize(
    ("names", "status"), [(["succeeds"], 0), (["is_wrong"], 1), (["lacks", "succeeds"], 2)]
)
def test_exit_status(bench, toys, names, status):
    assert bench(*names)[0] == status


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["profil"], "did you mean 'profile'"),
        (["kernels"], "needs a GPU"),
        (["races:mnist-100"], "the parts are mnist-98"),
        (["profile:half"], "has none"),
        (["--set", "job.device=cuda"], "--device"),
        (["presets"], "IGL_DATA"),
        (["stacks:cifar10-96k"], "github.com/cyizhuo"),
        (["races:speech-94"], "mini_speech_commands"),
        (["--set", "model.tres=3"], "model.trees"),
        (["--config", "nothing"], "no preset"),
        (["cpu", "--validation"], "test data"),
        (["races", "--data", "synthetic:100x5"], "needs images"),
    ],
)
def test_bad_usage_is_named(bench, monkeypatch, arguments, cause):
    monkeypatch.delenv("IGL_DATA", raising=False)
    status, out, err = bench(*arguments)
    assert (status, out) == (2, "") and cause in err and "Traceback" not in err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format": 2}', "Upgrade"),
        ("[]", "not written by"),
        ('{"format": 1', "not valid JSON"),
        ('{"format": 1, "machine": {}, "benchmarks": {}}', "damaged"),
    ],
)
def test_bad_stored_results_are_refused(bench, tmp_path, content, cause):
    (tmp_path / "results.json").write_text(content)
    status, _, err = bench("--from", tmp_path / "results.json")
    assert status == 2 and cause in err


def test_every_benchmark_is_listed_and_can_be_found(bench):
    listing = bench("--list")[1]
    for name, benchmark in catalogue.BENCHMARKS.items():
        assert name in listing and callable(
            runner.pkgutil.resolve_name(f"igl_dist.bench.{benchmark.function}")
        )


def test_races_and_sweeps_are_drawn(bench, monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.util.find_spec", hide_torch())
    monkeypatch.setitem(sweeps.SWEEPS, "rows", ("training rows", (4, 1)))
    names = ("races:mnist-98", "sweeps:rows")
    status, out, _ = bench(*names, "--data", "digits", "--repeats", 1, "--figures", tmp_path, settings=TINY)
    assert status == 0 and "ran without MLP: torch is not installed" in out and "never" in out
    for name, label in (("races", "IGL"), ("sweeps", "training rows")):
        assert label in ElementTree.parse(tmp_path / f"{name}.svg").getroot().itertext()


def test_one_set_takes_several_options(bench):
    status, out, _ = bench("--json", "--repeats", 1, "--set", *TINY, "profile")
    results = json.loads(out)
    assert status == 0 and list(results["benchmarks"]) == ["profile"]
    assert len(results["options"]["overrides"]) == len(TINY)


def hide_torch():
    from importlib.util import find_spec

    return lambda name, *rest: None if name == "torch" else find_spec(name, *rest)


def test_presets_and_whole_commands_train_the_same_model(bench):
    names = ("presets:mnist-fast", "cpu:mnist-fast")
    status, out, _ = bench(*names, "--json", "--data", "digits", "--repeats", 1, settings=TINY)
    (preset,), (command,) = (
        rows for outcome in json.loads(out)["benchmarks"].values() for rows in outcome["tables"].values()
    )
    assert status == 0 and preset["test accuracy %"] == command["test accuracy %"]
    assert command["command seconds"]["median"] > command["train seconds"]["median"]
    assert preset["nodes"] <= 48 and command["peak host MB"] > 30


def test_every_conv_run_trains_within_its_budget(bench):
    settings = [*TINY[:1], "search.wave=4", *TINY[5:], "stop.sweeps=1", "conv.patch=4", "conv.grid=2"]
    status, out, _ = bench("conv", "--json", "--data", "digits", "--repeats", 1, settings=settings)
    (rows,) = json.loads(out)["benchmarks"]["conv"]["tables"].values()
    assert status == 0 and [row["run"] for row in rows] == list(presets.conv_recipes())
    assert all(row["test accuracy %"]["median"] > 30 and row["model KB"] <= 1.5 for row in rows)


def test_the_evaluators_agree_and_the_searches_run(bench):
    settings = [*TINY, "stop.max_seconds=0.1"]
    status, out, _ = bench("evaluators", "textbook", "--data", "digits", "--repeats", 1, settings=settings)
    assert status == 0 and "ok: exact tables give the chains' own scores" in out and "`textbook`" in out


def test_a_pass_takes_a_wave_for_each_pool_of_rows(bench, monkeypatch):
    monkeypatch.setattr(passes, "ROWS", (3000, 30000))
    status, out, _ = bench("passes", "--json", "--repeats", 1, settings=TINY)
    ((few, many),) = json.loads(out)["benchmarks"]["passes"]["tables"].values()
    assert status == 0 and (few["waves"], many["waves"]) == (2, 20)
    assert many["over the row above"] == many["train seconds"]["median"] / few["train seconds"]["median"]


def test_boosting_reads_the_same_table(bench, tmp_path):
    for part, rows in (("train", range(400)), ("test", range(400, 500))):
        lines = [f"{row % 17};{'abc'[row % 3]};{'yes' if row % 3 == 1 else 'no'}" for row in rows]
        (tmp_path / f"{part}.csv").write_text("\n".join(["size;kind;label", *lines]))
    status, out, _ = bench("tables", "--json", "--data", tmp_path, "--repeats", 1, settings=TINY)
    (rows,) = json.loads(out)["benchmarks"]["tables"]["tables"].values()
    assert status == 0
    scores = {row["learner"]: row["test score"]["median"] for row in rows}
    assert scores["IGL"] == scores["HistGradientBoosting"] == 1
