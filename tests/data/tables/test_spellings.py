"""Numbers and times as people write them: each is read, or a warning names the cause."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from igl_dist.data.dataset import Reading
from igl_dist.data.strings import StringCells
from igl_dist.data.tables.parsing.delimited import read_delimited
from igl_dist.errors import InputError
from tests.data.samples import encoded, fit, prepared

AMOUNTS = np.random.default_rng(0).uniform(-2e5, 2e5, 120).round(2)
CLEAN = pd.DataFrame({"amount": AMOUNTS, "label": np.where(AMOUNTS > 0, "in", "out")})
MOMENTS = pd.Series(pd.date_range("2024-02-04 08:40", periods=120, freq="1507min"))


def saved(tmp_path, cells, **style):
    CLEAN.assign(amount=list(cells)).to_csv(tmp_path / "table.csv", index=False, **style)
    return tmp_path / "table.csv"


def continental(value, gap):
    return f"{value:,.2f}".replace(",", gap).replace(".", ",")


SPELLINGS = {
    "no-break space": lambda value: continental(value, "\xa0"),
    "narrow space and euros": lambda value: continental(value, "\u202f") + "\xa0€",
    "decimal comma and unit": lambda value: continental(value, "") + " m/s²",
    "accountant": lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
    "trailing minus": lambda value: f"{abs(value)}" + "-" * int(value < 0),
    "unit": "{} kg".format,
    "degrees": "{}°C".format,
    "rupees": "₹{}".format,
    "lakhs": lambda value: f"{value:,.2f}".replace("1", "1,", int(abs(value) >= 1e5)),
    "currency code": "CHF {:,.2f}".format,
    "plotter's name": "aX:{}".format,
    "bracket": "[{}".format,
    "serial monitor": "12:00:01.123 -> {}".format,
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_gives_the_clean_encoding(tmp_path, name):
    assert encoded(saved(tmp_path, map(SPELLINGS[name], AMOUNTS))) == encoded(CLEAN)


@pytest.mark.parametrize("gap", ["\\N", "#DIV/0!", "#VALUE!", "\N{EM DASH}"])
def test_a_mark_of_no_value_is_a_gap(tmp_path, gap):
    gaps = np.arange(120) % 6 == 1
    expected = encoded(CLEAN.assign(amount=np.where(gaps, np.nan, AMOUNTS)))
    assert encoded(saved(tmp_path, np.where(gaps, gap, AMOUNTS.astype(str)))) == expected


@pytest.mark.parametrize(
    ("other", "cause"), [("{} g", "several units: 'kg', 'g'"), ("overload", "not numbers, .* 'overload'")]
)
def test_numbers_that_cannot_be_read_get_a_warning(tmp_path, other, cause):
    cells = [(other if row % 4 == 1 else "{} kg").format(value) for row, value in enumerate(AMOUNTS)]
    assert pd.Series(prepared(saved(tmp_path, cells)).warnings).str.contains(cause).any()


@pytest.mark.parametrize("stray", ["500", "3M"])
def test_a_number_on_another_scale_is_refused(tmp_path, stray):
    with pytest.raises(InputError, match=f"row 121, column 'amount': '{stray}'"):
        prepared(saved(tmp_path, [*map("{}k".format, AMOUNTS[1:]), stray]))


def test_codes_and_labels_with_digits_stay_categories():
    frame = CLEAN.assign(amount=["3G", "4G", "5G"] * 40, label=["0.5mg", "1.5mg", "2.5mg"] * 40)
    ready = prepared(frame.assign(seat=[f"A{row % 30}" for row in range(120)]))
    assert [column.type for column in ready.encoder.meter.columns] == ["category"] * 2
    assert ready.labels == ["0.5mg", "1.5mg", "2.5mg"]


def test_one_row_with_a_unit_is_predicted(tmp_path):
    model = fit(saved(tmp_path, map("{} kg".format, AMOUNTS)))
    with pytest.warns(UserWarning, match="without the 'kg'"):
        assert list(model.predict(pd.DataFrame({"amount": ["150000 kg"]}))) == ["in"]


@pytest.mark.parametrize(
    ("style", "hours_ahead"),
    [
        ("%Y-%m-%d %H:%M:%S+00", 0),
        ("%Y-%m-%dT%H:%M:%S.000-03:30", -3.5),
        ("%Y-%m-%d %I:%M %p", 0),
        ("%a, %d %b %Y %H:%M:%S GMT", 0),
        ("%B %d, %Y %I:%M%p", 0),
    ],
)
def test_spellings_of_a_moment(style, hours_ahead):
    written = (MOMENTS + pd.Timedelta(hours=hours_ahead)).dt.strftime(style)
    days = (MOMENTS - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_allclose(StringCells.of(written).dates().values, days, rtol=1e-14)


@pytest.mark.parametrize("style", ["%H:%M:%S", "%I:%M %p"])
def test_a_time_of_day_is_a_part_of_a_day(tmp_path, style):
    written = MOMENTS.dt.strftime(style)
    minutes = 60 * MOMENTS.dt.hour + MOMENTS.dt.minute
    np.testing.assert_allclose(StringCells.of(written).dates().values * 1440, minutes)
    assert "amount  date, 00:" in prepared(saved(tmp_path, written)).describe()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("₹5 é", "utf-8"),
        ("São Ação", "utf-8"),
        ("€5 £3", "cp1252"),
        ("°C µm", "cp1252"),
        ("Größe Müller", "cp1252"),
        ("Москва Казань", "cp1251"),
        ("東京都の商品です ありがとうございました", "cp932"),
    ],
)
def test_a_character_set_is_found(tmp_path, text, encoding):
    cells = text.split() * 60
    table = read_delimited(saved(tmp_path, cells, encoding=encoding), Reading())
    assert table.columns["amount"].texts() == cells
    assert bool(table.notes) == (encoding != "utf-8")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("400.5 nm,401.5 nm,kind\n1,2,a\n3,4,b\n", ["400.5 nm", "401.5 nm", "kind"]),
        ("400.5 kg,a\n3.5 kg,b\n", ["column1", "column2"]),
        ("aX:0.5 aY:0.1\naX:0.6 aY:0.2\n", ["column1", "column2"]),
        ("text;label\n" + "hello;\n" * 9, ["text", "label"]),
    ],
)
def test_a_header_is_told_from_decorated_numbers(tmp_path, text, names):
    (tmp_path / "table.csv").write_text(text)
    assert list(read_delimited(tmp_path / "table.csv", Reading()).columns) == names


@pytest.mark.parametrize("seed", range(12))
def test_any_cells_survive_quoting_and_ragged_ends(tmp_path, seed):
    random, separator = np.random.default_rng(seed), ",;\t|"[seed % 4]
    pieces = [*'ab,;|\t" é', "\n", '""', ', "']
    rows = [[str(row), *("x" + "".join(random.choice(pieces, 3)) + "y" for _ in "ab")] for row in range(60)]
    text = io.StringIO()
    ragged = (row + [""] * int(random.random() < 0.2) for row in rows)
    csv.writer(text, delimiter=separator).writerows([["n", "a", "label"], *ragged])
    (tmp_path / "table.csv").write_text(text.getvalue(), newline="")
    table = read_delimited(tmp_path / "table.csv", Reading())
    assert list(map(list, zip(*table.written(["n", "a", "label"]).values(), strict=True))) == rows
