"""The HTML report, written by the command line and rendered in Chromium."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from netlet.cli import main

# Names that HTML or Matplotlib would interpret unless they are escaped.
SCRIPT, MATHTEXT, COMMENT = "<script>", "$x^$", "--><img src=x>"
SPECIAL_NAMES = [SCRIPT, MATHTEXT, COMMENT]


def run_netlet(*arguments, expected_exit_code=0):
    with pytest.raises(SystemExit) as exit_info:
        main(list(map(str, arguments)))
    assert exit_info.value.code == expected_exit_code


def make_table(row_count, seed):
    """Return a table whose target `</title>` depends on the first two columns, which have special names."""
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=row_count), rng.integers(3, size=row_count)
    columns = {
        SCRIPT: x,
        MATHTEXT: np.take(SPECIAL_NAMES, codes),
        "noise": rng.normal(size=row_count),
        "constant": np.ones(row_count),
    }
    return pl.DataFrame(columns | {"</title>": np.take(SPECIAL_NAMES, np.where(x > 0, codes, 0))})


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with a training table, a model trained on it, and the report from that training."""
    directory = tmp_path_factory.mktemp("report")
    make_table(300, 0).write_csv(directory / "train.csv")
    options = "--target", "</title>", "--networks", 2, "--jobs", 1, "--report", directory / "train.html"
    run_netlet("train", directory / "train.csv", "--out", directory / "model", *options)
    return directory


def test_report_escapes_names_makes_no_requests_and_fits_phone_width(browser, directory):
    assert browser.load_page(directory / "train.html") == ([(directory / "train.html").as_uri()], [])

    def get_texts(selector):
        return browser.evaluate_script(
            f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)"
        )

    assert browser.evaluate_script("document.title") == "Predicting </title>"
    assert not get_texts("script, img")
    assert set(get_texts("#importance td:first-child")[:2]) == {SCRIPT, MATHTEXT}
    assert set(SPECIAL_NAMES) <= set(get_texts("td")) & set(get_texts("svg text"))
    assert "dropped: constant" in get_texts("td")
    assert browser.evaluate_script("document.documentElement.scrollWidth") <= 360


def test_browser_fixture_records_requests_and_errors(browser, tmp_path):
    (tmp_path / "bad.html").write_text("<img src=absent.png><script>absent()</script>")
    requests, errors = browser.load_page(tmp_path / "bad.html")
    assert (tmp_path / "absent.png").as_uri() in requests
    assert errors


def test_report_on_saved_model_warns_that_rows_may_be_training_data(directory, tmp_path):
    warning_pattern = "cannot determine whether these rows were used|appears to be the training data"
    assert not re.search(warning_pattern, (directory / "train.html").read_text("utf-8"))
    run_netlet("report", directory / "model", directory / "train.csv", "--out", tmp_path / "same.html")
    assert (
        re.findall(warning_pattern, (tmp_path / "same.html").read_text("utf-8"))
        == warning_pattern.split("|")[1:]
    )

    new_table = make_table(60, 1).rename({"noise": "Noise"})
    new_table[0, "</title>"], new_table[6, "</title>"] = None, "novel"
    new_table.write_csv(tmp_path / "new.csv")
    run_netlet("report", directory / "model", tmp_path / "new.csv", "--out", tmp_path / "new.html")
    html = (tmp_path / "new.html").read_text("utf-8")
    assert re.findall(warning_pattern, html) == warning_pattern.split("|")[:1]
    assert "<tr><td>7</td><td>novel</td>" in html
    assert "classes unseen in training" in html


def test_time_series_regression_report_shows_weekday_effect_and_outlier_row(tmp_path):
    rng, days = np.random.default_rng(0), [date(2020, 1, 1) + timedelta(n) for n in range(400)]
    sales = np.array([day.weekday() for day in days]) + rng.normal(0, 0.1, 400)
    sales[390] = 40
    pl.DataFrame({"day": days, "noise": rng.random(400), "sales": sales}).write_csv(tmp_path / "t.csv")
    options = "--target", "sales", "--time", "day", "--networks", 1, "--report", tmp_path / "t.html"
    run_netlet("train", tmp_path / "t.csv", "--out", tmp_path / "model", "--keep-outliers", *options)
    html = (tmp_path / "t.html").read_text("utf-8")
    assert "the latest by" in html
    assert "day: days after Monday</text>" in html
    assert re.search(r'id="errors".*?<td>(\d+)</td>', html, re.DOTALL)[1] == "391"


@pytest.mark.parametrize(
    ("report_path", "expected_message"),
    [("m.html", "m.html"), ("train.csv", ".html"), ("no/r.html", "write")],
)
def test_invalid_report_path_fails_before_training(
    directory, monkeypatch, capsys, report_path, expected_message
):
    monkeypatch.chdir(directory)
    options = "--target", "noise", "--out", "m.html", "--report", report_path
    run_netlet("train", "train.csv", *options, expected_exit_code=2)
    assert expected_message in capsys.readouterr().err
    assert not (directory / "m.html").exists()
