"""The result tables of the README and the docs."""

from pathlib import Path

import numpy as np
import pytest

from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.core.paths import ALL_METRICS
from srcg.tasks.reporting.report.cells import Cell, Table, format_number, format_score
from srcg.tasks.reporting.report.markdown import PAGES, format_markdown, insert_result_tables
from srcg.tasks.reporting.report.run_tables import build_refnet_table
from srcg.tasks.reporting.report.study_tables import build_study_tables
from srcg.tasks.stages import result_tables
from srcg.tasks.sweeps.study import SUMMARY, read_summary

ROOT, README = Path(__file__).parents[3], PAGES[0]


def make_block(name):
    return f"<!-- results:{name} -->\nold\n<!-- /results -->\n"


@pytest.mark.skipif(not (ROOT / SUMMARY).exists(), reason="the study has not been run")
@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_committed_pages_match_the_committed_numbers(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert "<!-- results:" in page.read_text(encoding="utf-8")
    assert insert_result_tables(page).decode() == page.read_bytes().decode(), "run `python -m srcg stage result_tables`"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_text_between_markers_changes_and_only_once(results, newline):
    names = [*build_study_tables({}), "refnet"]
    README.write_text("".join(f"Before {name} é\n{make_block(name)}" for name in names), "utf-8", newline=newline)
    result_tables.run()
    text = README.read_bytes().decode()
    assert "\nold" not in text and text.count("| --- |" + newline) == len(names)
    assert all(f"Before {name} é{newline}<!-- results:{name} -->" in text for name in names)
    assert text.count("\n") == text.count(newline)
    assert insert_result_tables(README).decode() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (make_block("wirring"), "line 1: results:wirring: no such table; did you mean 'wiring'"),
        (
            "\n<!-- results:claims -->\nProse.\n" + make_block("wiring"),
            "line 2: results:claims: has no <!-- /results -->",
        ),
        (make_block("claims"), "summary.json has no results"),
    ],
)
def test_a_bad_marker_changes_no_page(results, text, message):
    SUMMARY.unlink()
    PAGES[1].parent.mkdir()
    PAGES[1].write_text(text)
    README.write_text(make_block("refnet"))
    with pytest.raises(UserError, match=message):
        result_tables.run()
    assert (README.read_text(), PAGES[1].read_text()) == (make_block("refnet"), text)


def test_a_stale_arm_is_marked_under_the_tables_that_show_it(results):
    study = Path("study/params.yaml")
    study.write_text(study.read_text().replace("rule: hebbian", "rule: random"))
    for name, marked in (("wiring", True), ("headline", False)):
        README.write_text(make_block(name))
        assert (
            "Stale: wiring: study/params.yaml now differs in rule." in insert_result_tables(README).decode()
        ) == marked


def test_the_rows_hold_the_studys_numbers(results):
    arms = read_summary()["arms"]
    stable, wiring = arms["stable"]["scores"], arms["wiring"]
    wiring["scores"]["test/rmse"]["values"] = [0.1, 0.3]
    wiring["controls"]["frozen"]["test/rmse"]["values"] = [1, 2]
    (row,) = build_study_tables(arms)["wiring"].rows
    assert (row[3].text, row[4].text, row[5]) == ("0.0500", "2.50", "0.0200")

    stable["levels/4/accuracy"]["values"], stable["sivf/edges"]["values"] = [0.9, 0.8], [10, 20]
    worst = {score: value for _, score, value, *_ in build_study_tables(arms)["seeds"].rows}
    assert (worst["level 4 accuracy"], worst["edges"]) == ("80.0%", "20")

    errors = np.square(arms["stable"]["controls"]["constant"]["test/rmse"]["values"])
    *_, constant = build_study_tables(arms)["headline"].rows
    assert (constant[0], *constant[-2:]) == ("constant predictor", f"{1 - errors.mean():.3f}", "0")


def test_the_rewiring_table_has_each_phases_minimum_and_its_recovered_seeds(results):
    arms = read_summary()["arms"]
    scores = {key: score for key, score in arms["rewiring"]["scores"].items() if "recovery" not in key}
    scores["phases/2/recall"] = {"mean": 0.9, "values": [1, 0.8]}
    scores["phases/2/recovery_updates"] = {"mean": 300, "low": None, "high": None, "values": [300]}
    arms["rewiring"]["scores"] = scores
    _, second, third = build_study_tables(arms)["rewiring"].rows
    assert second[:3] == ["rewiring", "2", Cell("90.0%", "(min. 80.0%)")]
    assert (second[-2:], third[-2:]) == ([Cell("300"), "1 of 2"], [Cell("n/a"), "0 of 2"])


def test_a_baseline_has_one_row_unless_the_runs_disagree(results):
    entries = {name: read_json(ALL_METRICS)["refnet"]["small"] for name in "ab"}
    entries["b"]["baselines"]["linear_probe"]["smd_mae"] = 9
    assert [row[0] for row in build_refnet_table(entries).rows] == [
        *("RefNet a", "RefNet b", "constant", "counts or last value"),
        *("linear probe, as for a", "linear probe, as for b", "best possible"),
    ]


def test_number_formats_keep_significant_digits():
    values = None, 0, 9595.4, 447233, 0.9994, 6.5e-5, -78.27, 3e12
    assert " ".join(map(format_number, values)) == "n/a 0 9,595 447,233 0.9994 6.50e-5 -78.3 3.00e+12"
    assert [format_score(value) for value in (-1e-9, 0.9994, -1762.2)] == ["0.000", "0.9994", "-1,762"]


def test_markdown_syntax_in_a_cell_is_escaped():
    table = Table(["a|b"], [["<b>*x*\n[y](z)"], [Cell("1", "[0, 2]", "helped")]])
    rows = [r"| a\|b |", "| --- |", r"| \<b>\*x\* [y\](z) |", "| **helped** 1 [0, 2] |"]
    assert format_markdown(table).splitlines() == rows
