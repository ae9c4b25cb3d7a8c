from igl_dist.bench import tuning
from igl_dist.bench.context import Context
from tests.sweep.tiny import DATA, SETTINGS


def test_both_measures_run_and_check_themselves(monkeypatch):
    monkeypatch.setattr(tuning, "GAIN_TRIALS", 2)
    monkeypatch.setattr(tuning, "OVERHEAD_TRIALS", 2)
    overrides = SETTINGS | {"stop.sweeps": 1, "model.trees": 2}
    report = tuning.run(Context("reference", data=DATA, overrides=overrides, parts=("adult", "overhead")))
    (gain,), (cost,) = report.tables.values()
    assert len(report.checks) == 4 and all(report.checks.values())
    assert 0 < gain["defaults"] < 1 and 0 < gain["winner"] < 1
    assert 0 < cost["training seconds"] < cost["sweep seconds"]
