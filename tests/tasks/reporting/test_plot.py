"""`srcg plot`, on model directories and sweeps."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from srcg.cli.app import app
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.tasks.reporting.inputs import read_inputs
from srcg.tasks.reporting.plot import plot_history, plot_paths, write_figures
from srcg.tasks.sweeps.arms import Arm, SweepConfig
from srcg.tasks.sweeps.runner import run_sweep

FORMAT_1, OUTPUT, MODEL = Path(__file__).parents[2] / "stored/v1", Path("paper"), Path("outputs/thoughts/logs")


def list_stems(paths, suffix):
    return sorted(path.stem for path in paths if path.suffix == suffix)


def test_the_command_draws_format_1_models_of_both_kinds(tmp_path):
    arguments = ["plot", FORMAT_1 / "srcg", FORMAT_1 / "refnet", "--output-dir", tmp_path, "--width", 3.25]
    result = CliRunner().invoke(app, [*map(str, arguments), "--format", "PNG, svg"], catch_exceptions=False)
    paths = [Path(line) for line in result.stdout.splitlines()]
    expected = ["learning", "refnet-confusion", "refnet-predicted", "srcg-evolution", "srcg-graph", "trends"]
    assert [list_stems(paths, suffix) for suffix in (".png", ".svg", ".csv")] == [expected] * 3
    assert list_stems(paths, ".tex") == ["baselines", "refnet"] and all(path.is_file() for path in paths)
    assert Image.open(tmp_path / "trends.png").width == 3.25 * 220
    history = pd.DataFrame(read_json(FORMAT_1 / "srcg/history.json"))
    assert pd.read_csv(tmp_path / "trends.csv")["reward"].tolist() == pytest.approx(history["reward"].tolist())
    assert set(pd.read_csv(tmp_path / "srcg-graph.csv")["source"]) == {"a", "b", "colour"}


def test_runs_with_the_same_directory_name_are_overlaid_under_distinct_labels(results):
    Path("outputs/srcg/bare").rename("outputs/tables/stable")
    paths = [Path("outputs/srcg/stable"), Path("outputs/tables/stable"), Path("outputs/srcg/../srcg/stable")]
    figures = {figure.name: figure for figure in read_inputs(paths).list_figures()}
    assert figures["trends"].numbers["series"].value_counts().to_dict() == {"srcg/stable": 5, "tables/stable": 1}
    assert {"srcg-stable-evolution", "tables-stable-evolution"} <= set(figures)


def test_a_sweep_gets_bands_arms_controls_and_tables(results):
    inputs, arms = read_inputs([Path("study")]), read_json(Path("study/summary.json"))["arms"]
    figures = {figure.name: figure.numbers for figure in inputs.list_figures()}
    assert (
        figures["trends"].query("series == 'paper'")["reward_max"].tolist() == arms["paper"]["bands"]["reward"]["max"]
    )
    losses = figures["arms"].query("arm == 'paper' and score == 'Validation loss'")["value"]
    assert losses.tolist() == arms["paper"]["scores"]["validation_loss"]["values"]
    assert set(figures["controls"]["model"]) >= {"SRCG", "frozen graph", "permuted graph", "shuffled signals"}
    assert len(inputs.build_tables()["arms"].rows) == len(arms)


def test_a_refnet_sweep_gets_learning_curves_and_a_comparison_of_its_arms(results):
    settings = {"thoughts": "data/synthetic_thoughts.parquet", "epochs": 1, "d_model": 8, "heads": 2, "layers": 1}
    arms = [Arm(f"dropout={value}", settings | {"dropout": value}, controls=True) for value in (0, 0.5)]
    run_sweep(SweepConfig(arms, 2, Path("sweep")))
    paths = plot_paths([Path("sweep")], OUTPUT, ["svg"])
    assert (list_stems(paths, ".svg"), list_stems(paths, ".tex")) == (["arms", "learning"], ["arms", "comparisons"])
    assert pd.read_csv(OUTPUT / "learning.csv")["series"].tolist() == [arm.name for arm in arms]


def test_mlflow_gets_only_png_files_even_without_test_predictions(results):
    (MODEL / "test_predictions.parquet").unlink()
    assert write_figures(MODEL, OUTPUT) == list(OUTPUT.iterdir()) == [OUTPUT / "learning.png"]


def test_only_unchanged_files_of_srcg_are_replaced(results):
    paths = plot_paths([MODEL], OUTPUT, ["svg"])
    assert plot_paths([MODEL], OUTPUT, ["svg"], width=4) == paths
    (OUTPUT / "confusion.svg").write_text("edited by the user")
    contents = [path.read_bytes() for path in paths]
    with pytest.raises(UserError, match=r"confusion\.svg"):
        plot_paths([MODEL], OUTPUT, ["svg"])
    assert [path.read_bytes() for path in paths] == contents


def test_a_style_file_applies_but_cannot_select_type_3_fonts(results):
    style = Path("journal.mplstyle")
    lines = 'figure.facecolor: "#ff0000"  # red', "figure.figsize: 4, 3", "savefig.dpi: 50", "pdf.fonttype: 3"
    style.write_text("\r\n".join(lines), encoding="utf-8-sig")
    plot_paths([MODEL], OUTPUT, style_path=style)
    image = Image.open(io.BytesIO((OUTPUT / "confusion.png").read_bytes()))
    assert (image.width, image.getpixel((0, 0))) == (200, (255, 0, 0, 255))
    assert b"/Type3" not in (OUTPUT / "confusion.pdf").read_bytes()


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {"paths": [Path("missing")]}, "missing: no such directory"),
        ({}, {"paths": [Path("outputs")]}, "outputs: has neither model.json nor summary.json"),
        ({"summary.json": "{"}, {"paths": [Path()]}, "summary.json: not a sweep's summary"),
        ({"summary.json": '{"arms": {"a": {}}}'}, {"paths": [Path()]}, "it has no field 'runs'"),
        ({f"{MODEL}/history.json": "[]"}, {}, "history.json: damaged"),
        ({}, {"formats": ["jpg"]}, "--format: 'jpg' is not one of"),
        ({}, {"width": float("nan")}, "--width: expected 2.5 to 20 inches"),
        ({"s": "\nfont.sise: 8"}, {"style_path": Path("s")}, "s: line 2: 'font.sise' is not a matplotlib setting"),
        ({"s": "lines.linewidth: wide"}, {"style_path": Path("s")}, "s: line 1: .*lines.linewidth"),
    ],
)
def test_bad_input_is_refused_before_any_write(results, files, options, message):
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(UserError, match=message):
        plot_paths(**{"paths": [MODEL], "output_directory": OUTPUT} | options)
    assert not OUTPUT.exists()


def test_an_in_memory_history_is_drawn_with_the_measures_that_it_has(tmp_path):
    history = [{"epoch": epoch, "reward": epoch / 2, "edges": 3, "train_loss": 1, "note": "text"} for epoch in (1, 2)]
    paths = plot_history(history, {1: np.eye(3), 2: np.eye(3)}, tmp_path, ["svg"])
    assert list_stems(paths, ".svg") == ["evolution", "trends"]
    assert pd.read_csv(tmp_path / "trends.csv")["reward"].tolist() == [0.5, 1]
