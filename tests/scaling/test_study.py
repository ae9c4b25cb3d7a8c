"""`igl scale` on real ranks."""

import csv
import json
import shutil
import signal
import sys
import time
from xml.etree import ElementTree

import pytest

from igl_dist.backends.cores import own_threads
from igl_dist.errors import InputError
from igl_dist.scaling import scale
from tests.job.processes import DATA, SETTINGS, TIMEOUT, finish, igl, start, summary, tiny
from tests.launch.jobs import single_rank_digest, write_cluster

INTERFACE_COLUMNS = (
    "ranks,shard,nodes,threads,seconds,spread,speedup,compute,communication,wait,bytes,digest,kind"
)
STRONG = {"ranks": [1, 2], "shardings": ["samples", "candidates"], "project": [2], "repeats": 1}


def table(folder):
    with (folder / "scaling.csv").open() as file:
        return list(csv.DictReader(file))


def study(folder, data=DATA, changes=None, **options):
    return scale(data, folder, settings=SETTINGS | (changes or {}), quiet=True, **({"repeats": 1} | options))


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strong") / "a 'study' $(here)"
    return folder, study(folder, **STRONG)


def test_strong_scaling_gives_one_digest_a_table_and_a_figure(strong):
    folder, report = strong
    assert report.problems == []
    assert (folder / "scaling.csv").read_text().startswith(INTERFACE_COLUMNS)
    rows = table(folder)
    measured = [row for row in rows if row["kind"] == "measured"]
    assert [row["shard"] for row in measured] == ["1x1", "2x1", "1x2"]
    assert {row["digest"] for row in measured} == {single_rank_digest()}
    assert len({row["score"] for row in measured}) == 1 and 0 < float(measured[0]["score"]) <= 1
    for row in rows:
        speedup = float(rows[0]["seconds"]) / float(row["seconds"])
        assert float(row["speedup"]) == pytest.approx(speedup, rel=1e-4)
        assert float(row["efficiency"]) == pytest.approx(speedup / int(row["ranks"]), rel=1e-4)
        assert (int(row["bytes"]) > 0) == (row["ranks"] == "2")
    texts = list(ElementTree.parse(folder / "scaling.svg").getroot().itertext())
    assert "Projected, not measured" in texts and "Projected, not measured" in str(report)


def test_a_projection_sends_the_messages_of_the_real_run(strong):
    rows = {(row.kind, row.shard): row for row in strong[1].rows}
    # A dealt batch's bytes follow the draw.
    assert rows["projected", "2x1"].bytes == pytest.approx(rows["measured", "2x1"].bytes, rel=0.05)
    assert rows["projected", "1x2"].bytes == rows["measured", "1x2"].bytes
    for shard in ("2x1", "1x2"):
        assert rows["projected", shard].messages == rows["measured", shard].messages
        projected = rows["projected", shard]
        assert projected.wait > 0
        assert projected.seconds == pytest.approx(
            projected.compute + projected.wait + projected.communication
        )
        assert rows["projected", shard].digest == "" and "GB/s" in rows["projected", shard].links


def test_a_lone_sample_shard_draws_only_its_share_of_the_batch(strong):
    folder, _ = strong
    share = json.loads((folder / "shares" / "2-samples-1" / "share.json").read_text())
    assert share["samples"] == pytest.approx(
        summary(folder / "runs" / "1-1x1-1")["work"]["samples"], rel=0.05
    )


def test_a_study_with_other_settings_is_refused_by_name(strong):
    with pytest.raises(InputError, match=r"another model\.trees"):
        study(strong[0], changes={"model.trees": 7}, **STRONG)
    with pytest.raises(InputError, match="another training data"):
        study(strong[0], "synthetic:401x5", **STRONG)


def test_a_stray_digest_is_reported(strong, tmp_path):
    folder = shutil.copytree(strong[0], tmp_path / "copy")
    run = folder / "runs" / "2-candidates-1"
    (run / "summary.json").write_text(json.dumps(summary(run) | {"digest": "0" * 64}))
    report = study(folder, **STRONG)
    (problem,) = report.problems
    assert "2 ranks, shard candidates gave the digest 000" in problem and "one digest" not in str(report)


def cluster_with_hook(folder, on_two_ranks):
    """A cluster file whose ranks first run a shell command, if there are two of them."""
    python = folder / "python"
    hook = f'if [ "$PMI_SIZE" = 2 ]; then {on_two_ranks}; fi'
    python.write_text(f'#!/bin/sh\n{hook}\nexec "{sys.executable}" "$@"')
    python.chmod(0o755)
    return write_cluster(folder, launcher="mpich", hosts={"ranks": 3}, environment={"python": str(python)})


def test_an_interrupted_study_continues_where_it_stopped(tmp_path):
    out, waiting = tmp_path / "study", tmp_path / "waiting"
    cluster = cluster_with_hook(tmp_path, f'touch "{waiting}"; exec sleep {TIMEOUT}')
    command = ["scale", DATA, "--ranks=1,2", "--repeats=1", "--cluster", cluster, "--out", out, *tiny()]
    with start(*command) as job:
        while not waiting.exists():
            assert job.poll() is None, finish(job).stderr
            time.sleep(0.02)
        job.send_signal(signal.SIGINT)
        assert finish(job).returncode == 75
    (before,) = table(out)
    cluster_with_hook(tmp_path, "true")
    done = igl(*command)
    assert done.returncode == 0 and "1 rank, run" not in done.stderr, done.stderr
    first, second = table(out)
    assert first == before and second["digest"] == before["digest"]


def test_a_failed_point_is_reported_and_the_rest_are_kept(tmp_path):
    cluster = cluster_with_hook(tmp_path, 'echo "Error: out of luck"; exit 1')
    out = tmp_path / "study"
    done = igl("scale", DATA, "--ranks=1,2,3", "--repeats=1", "--cluster", cluster, "--out", out, *tiny())
    assert done.returncode == 1 and "2 ranks, shard auto failed: out of luck" in done.stderr
    rows = table(out)
    assert [row["ranks"] for row in rows] == ["1", "3"]
    assert rows[1]["shared"] == ("cores" if own_threads() < 3 else "")


def test_weak_scaling_under_a_time_limit_grows_the_work_of_equal_waves(tmp_path):
    changes = {"stop.max_seconds": 0.05, "stop.sweeps": 1000}
    report = study(tmp_path, changes=changes, ranks=[1, 2], mode="weak")
    one, two = report.rows
    assert report.problems == [] and one.digest != two.digest and one.waves == two.waves < 2000
    assert two.efficiency == pytest.approx(one.seconds / two.seconds)
    samples = [summary(tmp_path / "runs" / name)["work"]["samples"] for name in ("1-1x1-1", "2-samples-1")]
    assert samples[1] == pytest.approx(2 * samples[0], rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranks": [1, 60000]}, "more than this machine can hold"),
        ({"ranks": [1, 4], "cluster": "laptop"}, "more than the cluster file's 2"),
        ({"ranks": [0]}, "between 1 and"),
        ({"ranks": [1], "repeats": 0}, "--repeats"),
        ({"ranks": [1, 2], "shardings": ["2x2"]}, "needs 4 ranks"),
        ({"ranks": [2, 4], "shardings": ["2x2"]}, "no sharding for 2 ranks"),
        ({"ranks": [2], "shardings": ["rows"]}, "job.shard"),
        ({"ranks": [1], "project": [1024], "mode": "weak", "shardings": ["candidates"]}, "search.wave"),
        ({"ranks": [1], "data": "absent.csv"}, "absent.csv"),
    ],
)
def test_an_impossible_study_is_refused_before_anything_runs(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        study(tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()


def test_a_study_beyond_the_machines_memory_is_refused(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(str(400 << 20))
    monkeypatch.setattr("igl_dist.backends.memory.CGROUP", tmp_path)
    with pytest.raises(InputError, match="2 ranks need at least"):
        study(tmp_path / "study", ranks=[1, 2])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "mine", "other files"),
        ("study.json", '{"format": 2}', "newer"),
        ("study.json", "{", "damaged"),
    ],
)
def test_a_foreign_folder_is_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        study(tmp_path, ranks=[1])
    assert (tmp_path / name).read_text() == content
