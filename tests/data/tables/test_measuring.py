import subprocess
import sys

import numpy as np
import pandas
import pytest

from igl_dist.backends import open_backend
from igl_dist.data.arrays import InMemory, open_memory
from igl_dist.data.cells import unique_codes
from igl_dist.data.dataset import Reading
from igl_dist.data.split import hold_out
from igl_dist.data.tables import measuring, rows, threads
from igl_dist.job.preparing.prepared import prepare
from igl_dist.model.encoders.numbers import fixed_point, quantile_byte
from igl_dist.model.hashing import draw, permutation

ROWS = 3000


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pandas.DataFrame(
        {
            "flag": random.integers(0, 2, ROWS, np.uint8),
            "signed flag": random.integers(-8, -6, ROWS, np.int16),
            "whole byte": random.integers(-128, 128, ROWS, np.int8),
            "word": random.choice(list("abc"), ROWS),
            "wide": random.integers(-(1 << 40), 1 << 40, ROWS),
            "huge": random.integers(0, 9, ROWS, np.uint64) << np.uint64(60),
            "gappy": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS)),
            "spelt": random.integers(0, 99, ROWS).astype(str),
            "years": random.integers(1990, 2030, ROWS),
        }
    )


@pytest.mark.parametrize(
    "chosen", [range(ROWS), range(7, 8), range(0), np.arange(ROWS)[::-7], np.arange(5, 2900, 2)]
)
def test_a_table_is_measured_as_its_meter_would(frame, chosen, monkeypatch):
    meter = prepare((frame, np.arange(ROWS) % 2), {}).encoder.meter
    data = open_memory(InMemory(frame, np.zeros(ROWS)), Reading())
    expected = meter.measure(data.inputs(meter, np.arange(ROWS)))[list(chosen)]
    monkeypatch.setattr(threads, "MIN_ROWS", 1)
    monkeypatch.setattr(measuring, "ROWS_PER_STEP", 100)
    monkeypatch.setattr(measuring, "BYTES_PER_TURN", 500)
    monkeypatch.setattr(rows, "BYTES_PER_PASS", 1100 * meter.measurements)
    assert np.array_equal(data.measure(meter, chosen, open_backend("cpu", threads=3)), expected)


def test_distinct_values_are_numpys(frame):
    for _, column in frame.select_dtypes("number").items():
        for ours, theirs in zip(
            unique_codes(column.to_numpy()), np.unique(column, return_inverse=True), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_the_shuffle_and_the_split_follow_the_order_of_the_hashes():
    order = np.argsort(draw(5, np.arange(70_000)))
    for first in (None, 0, 100, 70_000):
        assert np.array_equal(permutation(5, 70_000, first), order[:first])
    strata = np.minimum(np.arange(70_000, dtype=np.int32) % 7 * 2, 8)
    lowest = [order[strata[order] == stratum][: 1000 if stratum < 8 else 3000] for stratum in range(9)]
    assert np.array_equal(np.flatnonzero(hold_out(strata, None, 0.1, 5)), np.sort(np.concatenate(lowest)))


def test_a_parquet_file_of_numbers_is_read_without_pandas(frame, tmp_path):
    frame[["years", "wide", "flag"]].to_parquet(tmp_path / "table.parquet", row_group_size=1000)
    code = (
        "import sys; from igl_dist.job import preview; preview(sys.argv[1]); print('pandas' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "table.parquet"]).strip() == b"False"
    )


@pytest.mark.parametrize("spread", [1, 3e4, 1e7, 1e12])
def test_a_long_column_gets_the_bytes_of_its_short_pieces(spread):
    values = np.rint(np.random.default_rng(0).standard_t(2, 80_000) * spread)
    column = rows.fit_number("x", values.astype(np.int64), 129)
    assert column == rows.fit_number("x", values, 129)
    integers = fixed_point(values, 0)
    assert np.array_equal(integers, fixed_point(values.astype(np.int64), 0))
    knots = rows.fit_number("x", values, 129, decimals=0).knots
    pieces = [quantile_byte(piece, knots) for piece in np.split(integers, 80)]
    assert np.array_equal(quantile_byte(integers, knots), np.concatenate(pieces))
