import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from igl_dist.errors import JobError
from igl_dist.export import export
from igl_dist.export.c import literals
from igl_dist.export.c.source import CSource
from igl_dist.export.c.verify import verify_c
from igl_dist.export.vectors import python_scores
from igl_dist.model.encoders import Encoder
from igl_dist.model.encoders.table import CategoryColumn, NumberColumn, TableMeter
from igl_dist.model.pruning import prune
from igl_dist.model.target import Target
from igl_dist.trained import Model
from tests.export.models import CASES, KINDS, STRICT_FLAGS, random_model
from tests.export.networks import random_network

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

SANITIZED = ["gcc", *STRICT_FLAGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# The last flag overrides the -O2 of `verify_c`. It builds in half the time, and no access is optimised away.
UNOPTIMISED = ["sh", "-c", 'exec "$@" -O0', "sh", *SANITIZED]
AWKWARD = [
    'say "hi"',
    "*/ #error /*",
    "back\\",
    "büs 漢字",
    "new\nline",
    "??/",
    "%s%n",
    "{{ 7 }}",
    "",
    "A b",
    "a-B",
    "x" * 5000,
]


def build_and_run(folder, *files, compiler=("gcc", *STRICT_FLAGS)):
    subprocess.run([*compiler, "-O1", "-I.", *files, "-o", "program"], cwd=folder, check=True)
    return subprocess.run([folder / "program"], capture_output=True, check=False)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("kind", "shape"), CASES)
def test_scores_equal_pythons_under_the_sanitizers(kind, shape, seed, tmp_path):
    model, batch = random_model(seed + 2 * CASES.index((kind, shape)), kind, shape)
    export(model, tmp_path)
    assert verify_c(CSource(model, "igl_model"), tmp_path, [batch], UNOPTIMISED if seed else SANITIZED) == 24


@pytest.mark.parametrize("scale", [1, 3, 7, 8])
def test_both_ways_of_running_shared_trees(scale, tmp_path):
    model, batch = random_model(scale, "image", "conv", scale)
    export(model, tmp_path)
    assert len(np.unique(python_scores(model, batch), axis=0)) > 1
    assert verify_c(CSource(model, "igl_model"), tmp_path, [batch], SANITIZED) == 24


@pytest.mark.parametrize("shape", ["forest", "conv"])
def test_a_model_that_is_only_its_bias(shape, tmp_path):
    model, batch = random_model(0, "image", shape)
    model = replace(model, network=prune(replace(model.network, readout=0 * model.network.readout)))
    export(model, tmp_path)
    assert verify_c(CSource(model, "igl_model"), tmp_path, [batch], SANITIZED) == 24


@pytest.mark.parametrize("kind", KINDS)
def test_the_example_passes_its_vectors_as_cpp(kind, tmp_path):
    export(random_model(1, kind, "forest")[0], tmp_path, name="Sensor_2")
    files = [*tmp_path.glob("*.c"), "examples/Sensor_2_main.c"]
    done = build_and_run(tmp_path, *files, compiler=("g++", "-std=c++11", *STRICT_FLAGS[1:]))
    assert (done.returncode, done.stdout.count(b"as in Python")) == (0, 3)


def test_a_wrong_constant_is_noticed(tmp_path):
    model, batch = random_model(0, "image", "forest")
    export(model, tmp_path)
    code = tmp_path / "igl_model.c"
    code.write_text(
        code.read_text().replace("state->scores[score] = bias;", "state->scores[score] = bias + 1;")
    )
    with pytest.raises(JobError, match="differs from Python on 24 of 24 samples"):
        verify_c(CSource(model, "igl_model"), tmp_path, [batch], ["gcc"])
    assert build_and_run(tmp_path, *tmp_path.glob("*.c"), "examples/igl_model_main.c").returncode == 1


def test_two_models_link_into_one_cpp_program_that_needs_no_library(tmp_path):
    for name, kind in (("first", "text"), ("second", "iq")):
        export(random_model(2, kind, "dag")[0], tmp_path, name=name)
        subprocess.run(
            ["gcc", *STRICT_FLAGS, "-O1", "-fno-stack-protector", "-c", f"{name}.c"], cwd=tmp_path, check=True
        )
        listing = subprocess.check_output(["nm", f"{name}.o"], cwd=tmp_path, text=True)
        symbols = [line.split()[-2:] for line in listing.splitlines()]
        assert {symbol for kind, symbol in symbols if kind == "U"} <= {"memcpy", "memset"}
        assert all(symbol.startswith(f"{name}_") for kind, symbol in symbols if kind == "T")
        assert {kind for kind, _ in symbols} <= set("TtrU"), "a variable would keep it from being re-entrant"
    (tmp_path / "both.cpp").write_text(
        '#include "first_vectors.h"\n#include "second_vectors.h"\n'
        "static first_state one; static second_state two;\n"
        "int main() { return !(first_check_vector(&one, 0) && second_check_vector(&two, 0)); }\n"
    )
    assert build_and_run(tmp_path, "both.cpp", "first.o", "second.o", compiler=["g++"]).returncode == 0


def test_pushing_goes_on_from_one_window_to_the_next(tmp_path):
    export(random_model(3, "sensor", "reader")[0], tmp_path, name="log")
    (tmp_path / "stream.c").write_text(
        """#include "log_vectors.h"
        int main(void) {
            static log_state state;
            if (!log_check_vector(&state, 0)) return 1;
            for (int step = 0; !log_push(&state, &log_vector_samples[1][step * LOG_AXES]);)
                step = (step + 1) % 37;
            for (int score = 0; score < LOG_SCORES; ++score)
                if (state.scores[score] != log_vector_scores[1][score]) return 2;
            return log_vector_scores[0][0] == log_vector_scores[1][0] ? 3 : 0;
        }
        """
    )
    assert build_and_run(tmp_path, "stream.c", "log.c").returncode == 0


def test_bytes_that_are_not_utf8_are_read_safely(tmp_path):
    model, _ = random_model(0, "text", "reader")
    export(model, tmp_path, name="words")
    values = ", words_vector_values[0]" if "values" in (tmp_path / "words_vectors.h").read_text() else ""
    (tmp_path / "bad.c").write_text(
        r"""#include "words_vectors.h"
        int main(void) {
            static words_state state;
            const char *clean[] = {"ab a", "ab"}, *broken[] = {"ab\377\200a\360\237", "ab\342"};
            words_predict(&state VALUES, clean);
            const int32_t expected = state.scores[0];
            words_predict(&state VALUES, broken);
            return state.scores[0] != expected || !words_check_vector(&state, 0);
        }
        """.replace(" VALUES", values)
    )
    assert build_and_run(tmp_path, "bad.c", "words.c", compiler=SANITIZED).returncode == 0


def test_awkward_labels_and_names_stay_text(tmp_path):
    columns = [NumberColumn(name=name, decimals=1, knots=(0, 9)) for name in AWKWARD]
    meter = TableMeter(columns=(*columns, CategoryColumn(name="*/", values=tuple(AWKWARD))), header=())
    encoder = Encoder.build(meter, 3, 1)
    network = random_network(0, "forest", inputs=encoder.channels, scale=3, scores=len(AWKWARD))
    for path in export(
        Model(network, encoder, Target(task="classify", labels=tuple(AWKWARD))), tmp_path
    ).files:
        assert path.read_bytes().isascii()
    (tmp_path / "print.c").write_text(
        """#include <stdio.h>
        #include "igl_model.h"
        int main(void) {
            for (int label = 0; igl_model_label(label); ++label) printf("%s|", igl_model_label(label));
            return IGL_MODEL_CLASS_SAY_HI + (IGL_MODEL_VALUE_BUS != 3);
        }
        """
    )
    done = build_and_run(tmp_path, *tmp_path.glob("*.c"))
    assert (done.returncode, done.stdout.decode().split("|")[:-1]) == (0, AWKWARD)


def test_identifiers_never_collide():
    names = literals.identifiers(["a", "A", "a_1", "", "3", "漢", "a 1", "y" * 90, "y" * 91])
    assert len(set(names)) == len(names) and all(re.fullmatch("[A-Z0-9_]+", name) for name in names)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["-1", "1", "-.5"], ["MINUS_1", "1", "MINUS_5"]),
        (["<=50K", ">50K"], ["LE_50K", "GT_50K"]),
        (["A", "A+", "A-", "x-ray", "10-20"], ["A", "A_PLUS", "A_MINUS", "X_RAY", "10_20"]),
        (["A", "B", "a"], ["A_0", "B", "A_2"]),
        (["漢", "0", "0 1"], ["0_0", "0_1_1", "0_1"]),
    ],
)
def test_no_identifier_reads_as_another_label(labels, names):
    assert literals.identifiers(labels) == names


def test_a_regression_prediction_is_the_value_in_fixed_point():
    for seed in range(40):
        model, batch = random_model(seed, "image", "forest")
        if model.task == "regress":
            source, scores = CSource(model, "value"), python_scores(model, batch)
            exact = model.target.predictions(scores) * 10.0**source.value.decimals
            assert np.abs(exact).max() < 2**31 and np.abs(source.predictions(scores) - exact).max() < 1.1
