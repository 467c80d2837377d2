"""Each figure shows its numbers, fits its width, and renders reproducibly."""

import io
from functools import partial
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

from srcg.models.sivf.measures import compute_pair_recovery
from srcg.tasks.reporting.figures import comparisons, curves, graphs, refnet
from srcg.tasks.reporting.figures.curves import TRENDS, Level, Series
from srcg.tasks.reporting.figures.export import NamedFigure, render_figure
from srcg.tasks.reporting.figures.series import build_run_series
from srcg.tasks.reporting.figures.style import get_series_style, use_style

MARKUP = "$\\nosuch{$ <b>--\x01 Шлак ∮ ☃"
LONG_NAME = "learning_rate=0.001 rule=hebbian initial_density=0.064 reasoning_steps=20 node_dim="


@pytest.fixture(autouse=True)
def print_style():
    with use_style():
        yield


def get_texts(axes):
    return [text.get_text() for text in axes.texts]


def make_series(columns, label="a", **fields):
    frame = pd.DataFrame(columns, dtype=float)
    return Series(label, frame.set_index(pd.RangeIndex(1, len(frame) + 1, name="epoch")), **fields)


def test_trends_have_bands_levels_and_the_constant_reward():
    band = {"": [1, 2, 3, 4], "_min": [0.5, 1, 2, 3], "_max": [2, 3, 4, 6]}
    columns = {measure + suffix: values for measure in TRENDS for suffix, values in band.items()}
    figure = curves.draw_trends([make_series(columns, levels=[Level(range(1, 2), 0), Level(range(2, 5), 0.75)])])
    assert len(figure.axes) == 6 and get_texts(figure.axes[0]) == ["L1", "L2"]
    for axes in figure.axes:
        heights = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert (heights.min(), heights.max()) == (0.5, 6)
    lines = [line.get_xydata().tolist() for line in figure.axes[0].lines]
    assert lines == [[[1, 1], [2, 2], [3, 3], [4, 4]], [[0.5, 0], [1.5, 0]], [[1.5, 0.75], [4.5, 0.75]]]


def test_series_on_different_tasks_get_no_constant_reward():
    series = [make_series({"reward": [0, 1]}, levels=[Level(range(1, 3), reward)]) for reward in (0, 0.75)]
    assert len(curves.draw_trends(series).axes[0].lines) == 2


@pytest.mark.parametrize(("scale", "expected"), [({}, 0), ({"reward_scale": 16}, 0.75)])
def test_the_constant_reward_follows_the_reward_scale(scale, expected):
    description, metrics = {"settings": {"success": "clipped"}, **scale}, {"baselines": {"constant": {"rmse": 2}}}
    series = build_run_series("a", [{"epoch": 1, "level": 1}], description, metrics)
    assert series.levels == [Level(range(1, 2), expected)]


def test_one_epoch_without_edges_shows_points_and_marks_undefined_measures():
    columns = {measure: [None if measure in ("motif_reuse", "efficiency") else 0] for measure in TRENDS}
    figure = curves.draw_trends([make_series(columns)])
    assert [bool(get_texts(axes)) for axes in figure.axes] == [False, False, False, True, False, True]
    assert figure.axes[0].lines[0].get_marker() == "o"


def test_a_reward_outlier_is_clipped_and_labelled_but_a_low_run_is_not():
    rewards = [-40, *[0.8] * 19], [*[-40] * 10, *[0.8] * 10]
    outlier, low = (curves.draw_trends([make_series({"reward": values})]).axes[0] for values in rewards)
    assert outlier.get_ylim()[0] > -1 and get_texts(outlier) == ["min. \N{MINUS SIGN}40"]
    assert low.get_ylim()[0] < -40 and not get_texts(low)


def test_phases_span_the_published_epochs():
    series = [make_series({"reward": np.arange(50)})]
    (axes,) = curves.draw_phases(series).axes
    assert [(patch.get_x(), patch.get_width()) for patch in axes.patches] == [(10.5, 10), (30.5, 20)]
    phases = curves.tabulate_curves(series, curves.PHASES).groupby("phase")["epoch"].max().to_dict()
    assert phases == {"exploration": 10, "stabilization": 20, "self-organization": 30, "adaptation": 50}


def test_recovery_is_drawn_by_update():
    levels = [Level(range(1, 3)), Level(range(3, 5))]
    (axes,) = curves.draw_recovery([make_series({"recall": [0, 1, 0, 1]}, levels=levels, updates_per_epoch=25)]).axes
    assert axes.lines[0].get_xydata().tolist() == [[25, 0], [50, 1], [75, 0], [100, 1]]
    assert get_texts(axes) == ["phase 1", "phase 2"]
    assert [(patch.get_x(), patch.get_width()) for patch in axes.patches] == [(50, 50)]


def test_series_differ_without_colour():
    styles = [get_series_style(index) for index in range(28)]
    assert len({(style["linestyle"], style["marker"]) for style in styles}) == len(styles)


def test_evolution_has_one_colour_scale_and_white_means_connected():
    weak, strong = np.array([[0, 0.01], [0, 0]]), np.array([[0, 0], [-0.4, 0]])
    images = [axes.images[0] for axes in graphs.draw_evolution({10: weak, 20: strong}).axes]
    assert [image.get_clim() for image in images[:2]] == [(0, 0.4)] * 2
    for image, A in zip(images[2:], (weak, strong), strict=True):
        assert np.array_equal(image.to_rgba(image.get_array())[..., :3].mean(2), A != 0)


def test_a_wide_table_shows_the_columns_with_the_strongest_edges():
    A, names = np.zeros((200, 200)), [f"x{index}" for index in range(200)]
    A[150, 199] = -1
    (axes,) = graphs.draw_graph(A, names).axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert axes.images[0].get_array()[labels.index("x150"), labels.index("x199")] == -1


@pytest.mark.parametrize("node_count", [4, 6, 9])
def test_wiring_agrees_with_the_scores_for_any_node_count(node_count):
    A, pairs = np.zeros((node_count, node_count)), [[0, 3], [1, 2], [4, 5]]
    A[3, 0], A[0, 1], A[1, 0] = -0.2, 0.1, 0.1
    hits, misses, extra = (int(text.get_text().split()[-1]) for text in graphs.draw_wiring(A, pairs).legends[0].texts)
    assert compute_pair_recovery(A, pairs) == {"recall": hits / (hits + misses), "precision": hits / (hits + extra)}
    assert len(graphs.tabulate_wiring(A, pairs)) == hits + misses + extra


def test_a_diverged_control_keeps_its_number_but_not_the_scale():
    (axes,) = comparisons.draw_controls({"task": {"SRCG": [0.5, 0.7], "linear": [-4000, -2000]}}).axes
    assert [bar.get_width() for bar in axes.patches] == [0.6, comparisons.MIN_DISPLAYED_SKILL]
    assert [float(text.replace("\N{MINUS SIGN}", "-")) for text in get_texts(axes)] == [0.6, -3000]


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1), st.sampled_from([3, 30]))
def test_the_confusion_matrix_counts_every_example_in_its_true_row(examples, size):
    true, predicted = ([str(index % size) for index in side] for side in zip(*examples, strict=True))
    counts, names = refnet.count_confusions(true, predicted, [str(index) for index in range(size)])
    assert counts.sum() == len(true) and len(names) == min(size, refnet.MAX_ACTIONS)
    assert [counts[row].sum() for row in range(2)] == [true.count(name) for name in names[:2]]


def test_heads_without_labels_are_marked():
    columns = {key: [1 if key in ("train_loss", "train_smd_loss") else None] for key in curves.LEARNING}
    learning = curves.draw_learning([make_series(columns)])
    assert [bool(get_texts(axes)) for axes in learning.axes] == [False, True, False, True, True]
    true, missing = np.array([1, np.nan, 3]), np.full(3, np.nan)
    valence, smd = refnet.draw_predictions({"valence": (true, true * 2), "smd": (true, missing)}).axes
    assert sorted(valence.lines[1].get_xydata().tolist()) == [[1, 2], [3, 6]]
    assert get_texts(smd) == ["no labels"]


def list_crowded_figures():
    random, names = np.random.default_rng(0), [f"{LONG_NAME}{index}" for index in range(40)]
    A, scores = random.normal(size=(40, 40)), {name: [0.1, 0.5] for name in names[:6]}
    series = [make_series({key: random.normal(size=50) * 1e4 for key in TRENDS}, name) for name in names[:5]]
    return [
        partial(curves.draw_trends, series),
        partial(curves.draw_phases, series),
        partial(graphs.draw_evolution, dict.fromkeys(range(100, 600, 100), A[:5, :5]), names[:5]),
        partial(graphs.draw_graph, A, names),
        partial(graphs.draw_wiring, A, [[0, 1]]),
        partial(comparisons.draw_arms, {"Validation loss": scores, "Test R²": scores}),
        partial(comparisons.draw_controls, {name: {"SRCG": [1], "shuffled signals": [0]} for name in names[:3]}),
        partial(refnet.draw_confusion, random.integers(0, 500, (20, 20)), names[:20]),
        partial(refnet.draw_attention, random.random((1, 2, 30, 30)), [f"{i} token" for i in range(30)], A[:0, :2]),
    ]


@pytest.mark.parametrize("width", [3.25, 5.5])
@pytest.mark.parametrize("draw", list_crowded_figures(), ids=lambda draw: draw.func.__name__)
def test_text_is_legible_inside_the_canvas_and_does_not_overlap(draw, width):
    with use_style({"figure.figsize": (width, width), "figure.dpi": 200}):
        figure = draw()
        FigureCanvasAgg(figure).draw()
        hidden = {text for axes in figure.axes if not axes.get_visible() for text in axes.findobj(Text)}
        texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text() and text not in hidden]
        boxes = [(text.get_text(), text.get_window_extent().padded(-2)) for text in texts]
    assert figure.get_figwidth() == width and min(text.get_fontsize() for text in texts) >= 7
    assert [
        label for label, box in boxes if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max))
    ] == []
    assert [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if first.overlaps(second)] == []


@pytest.mark.filterwarnings("error")
def test_user_text_is_literal_and_the_bytes_are_reproducible(monkeypatch):
    counts, actions, formats = np.eye(2, dtype=int), [MARKUP, "=1+1"], ("png", "pdf", "svg", "csv")
    draw, numbers = partial(refnet.draw_confusion, counts, actions), refnet.tabulate_confusions(counts, actions)
    figure = NamedFigure("name", f"Title {MARKUP}", ["run abc123"], draw, numbers, actions)
    files = render_figure(figure, formats)
    assert b"/Type3" not in files["pdf"] and b"/FontFile2" in files["pdf"] and b"run abc123" in files["pdf"]
    assert b"DejaVuSans" in files["pdf"]  # the fallback for the snowman
    assert Image.open(io.BytesIO(files["png"])).info["Description"] == "run abc123"
    assert "<b>" in ElementTree.fromstring(files["svg"]).find("{*}title").text
    assert files["csv"].endswith(b"'=1+1,'=1+1,1\n")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"font.size": 30, "savefig.facecolor": "red", "text.usetex": True}):
        assert render_figure(figure, formats) == files
