"""From a user's files, through training within a budget, to a verified export."""

import shutil

import pytest
from click.testing import CliRunner

from igl_dist.backends import open_backend
from igl_dist.cli.export import command
from igl_dist.errors import InputError
from igl_dist.export import onnx_input
from igl_dist.export.c.source import CSource
from igl_dist.families import open_trainer
from igl_dist.job.preparing.prepared import prepare
from tests.export.models import random_model
from tests.export.sources import SOURCES
from tests.release.pin_models import PINNED

QUICK = {"search": {"pool": 128, "batch": 128, "final_batch": 128, "wave": 6}, "stop": {"waves": 2}}
needs_compiler = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).output


@needs_compiler
@pytest.mark.parametrize(
    ("name", "topology"), [*((name, "forest") for name in SOURCES), ("image", "layered"), ("image", "conv")]
)
def test_a_trained_model_holds_its_budgets_and_both_exports_verify(name, topology, tmp_path):
    data, settings = SOURCES[name](tmp_path)
    options = {"topology": topology, "trees": 24, "max_bytes": 900, "max_ram": 3000}
    prepared = prepare(data, settings | QUICK | {"model": options})
    trainer = open_trainer(prepared.problem, prepared.config, open_backend("cpu", threads=1))
    list(trainer.run())
    model = prepared.model(trainer.result().network)
    assert model.network.graph.nodes > 0
    assert model.packed_bytes <= 900 and CSource(model, "model").ram_bytes <= 3000
    model.save(tmp_path / "model.safetensors")
    samples = len(model.scores(data))
    assert len(onnx_input(model, data)) == samples
    for format in ("c", "onnx"):
        said = run(
            tmp_path / "model.safetensors", "--format", format, "--out", tmp_path / "out", "--verify", data
        )
        assert f"every score equals Python's on {samples} samples" in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"verify": "digits"}, "needs a C compiler"),
        ({"cortex_m0": True}, "needs arm-none-eabi-gcc"),
        ({"format": "onnx", "cortex_m0": True}, "only the C export"),
        ({"format": "rust"}, "c or onnx"),
        ({"name": "../model"}, "must start with a letter"),
        ({"name": "read"}, "taken by the export's own code"),
        ({"name": "stdint"}, "would hide a system header"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(options, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(InputError, match=cause):
        random_model(0, "image", "forest")[0].export(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_an_onnx_file_name_does_not_quietly_get_c(tmp_path):
    random_model(0, "image", "forest")[0].save(tmp_path / "model")
    arguments = [str(tmp_path / "model"), "--out", str(tmp_path / "model.onnx")]
    assert "add --format onnx" in str(CliRunner().invoke(command, arguments).exception)
    assert CliRunner().invoke(command, [*arguments, "--format", "c"]).exit_code == 0


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("false", "run on this computer"), ("true", "run on this computer"), ('"gcc', "CC is not a command")],
)
def test_a_compiler_that_makes_no_program_for_this_computer_is_refused(
    compiler, cause, tmp_path, monkeypatch
):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(InputError, match=cause):
        random_model(0, "image", "forest")[0].export(tmp_path / "out", verify="digits")
    assert not (tmp_path / "out").exists()


@needs_compiler
def test_verify_can_be_told_how_to_read_its_data(tmp_path):
    log = PINNED / "format1-sensor-forest"
    arguments = (log, "--out", tmp_path, "--set", "data.hop=8")
    assert "on 13 samples" in run(*arguments, "--verify", log / "samples.csv")
    with pytest.raises(InputError, match="--verify, which was not given"):
        run(*arguments)
