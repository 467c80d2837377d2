import math

import numpy as np
import pytest

from srcg import HierarchicalPatternDataset, SyntheticDataset
from srcg.core.errors import UserError
from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.dataset import read_dataset
from srcg.tasks.graph.generate import generate_dataset
from srcg.tasks.graph.job import resolve_job
from tests.tasks.graph.tiny import MODEL, train_tiny_model


def generate_and_read(path, source, **settings):
    generate_dataset(DataSettings(**{"source": source, "train_rows": 300, "test_rows": 50} | settings), path)
    return read_dataset(path)


def test_targets_follow_the_published_formulas(tmp_path):
    formulas = {
        None: lambda x: math.sin(sum(x[:16])) + math.cos(sum(x[16:])),
        1: sum,
        2: lambda x: sum(value * (-1) ** index for index, value in enumerate(x)),
        3: lambda x: sum(value > 0.5 for value in x) % 2,
        4: lambda x: sum(value > 0.5 for value in x) >= 17,
    }
    for source in ("synthetic", "hierarchical"):
        frame, layout = generate_and_read(tmp_path / source, source)
        for row in frame.to_dict("records"):
            assert row["y"] == pytest.approx(float(formulas[row.get("level")]([row[name] for name in layout.inputs])))


@pytest.mark.parametrize("source", ["synthetic", "hierarchical", "wiring", "rewiring"])
def test_a_seed_fixes_the_bytes_and_no_row_is_in_two_splits(tmp_path, source):
    frame, layout = generate_and_read(tmp_path / "a", source)
    generate_and_read(tmp_path / "again", source)
    generate_and_read(tmp_path / "other", source, data_seed=1)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "again").read_bytes() != (tmp_path / "other").read_bytes()
    assert set(frame["split"]) == {"train", "validation", "test"}
    assert not frame.duplicated(layout.inputs).any()


def test_wiring_depends_on_the_products_of_its_pairs(tmp_path):
    frame, layout = generate_and_read(tmp_path / "w", "wiring", inputs=8)
    products = (frame[layout.inputs].to_numpy(float) - 0.5)[:, layout.pairs].prod(2)
    assert sorted(np.ravel(layout.pairs)) == list(range(8))
    assert np.abs(np.linalg.lstsq(products, frame["y"])[0]) == pytest.approx([6] * 4)


def test_a_sparse_start_changes_only_the_training_rows(tmp_path):
    plain, layout = generate_and_read(tmp_path / "plain", "hierarchical")
    sparse, _ = generate_and_read(tmp_path / "sparse", "hierarchical", sparse_start=True)
    assert sparse[sparse["split"] != "train"].equals(plain[plain["split"] != "train"])
    above = (sparse[layout.inputs] > 0.5).sum(axis=1)
    assert above[:20].mean() < 3 and above[250:300].mean() > 14


@pytest.mark.parametrize(("source", "level"), [("synthetic", None), ("hierarchical", 2)])
def test_the_torch_datasets_hold_the_pipelines_rows(tmp_path, source, level):
    frame, layout = generate_and_read(tmp_path / "data", source)
    frame = frame[(frame["split"] == "test") & (frame.get("level") == level)]
    options = {"split": "test", "test_rows": 50}
    x, y = (HierarchicalPatternDataset(level=level, **options) if level else SyntheticDataset(**options))[:]
    np.testing.assert_allclose(np.hstack([x, y]), frame[[*layout.inputs, "y"]], rtol=1e-6)


def test_the_default_rule_follows_the_pairs_through_each_phase_of_rewiring(tmp_path):
    sizes = {"inputs": 8, "train_rows": 3200, "samples_per_epoch": 1600, "epochs": 18, "evidence_rows": 1600}
    metrics = train_tiny_model(tmp_path / "run", MODEL | sizes | {"dataset": "rewiring"})
    assert len({str(sorted(pairs)) for pairs in read_dataset(tmp_path / "run.parquet")[1].phase_pairs}) == 3
    assert [(phase["recall"], phase["precision"]) for phase in metrics["phases"].values()] == [(1, 1)] * 3
    assert all(0 < phase["recovery_updates"] <= 300 for phase in metrics["phases"].values())


def write_generator(directory, result):
    lines = ["def generate(row_count, random):", "x = random.normal(size=(row_count, 4))", f"return {result}"]
    (directory / "mine.py").write_text("\n    ".join(lines))
    return {"dataset": f"{directory / 'mine.py'}:generate", "train_rows": 640, "test_rows": 50}


def test_a_users_generator_gets_fresh_data_for_each_seed_and_recall_against_its_pairs(tmp_path):
    values = write_generator(tmp_path, "x, x[:, 0] * x[:, 3], [(3, 0)]") | MODEL | {"epochs": 1}
    for seed in (0, 1):
        assert train_tiny_model(tmp_path / f"run-{seed}", values | {"seed": seed})["wiring"]["recall"] == 1
    assert len({read_dataset(path)[0]["x0"].sum() for path in tmp_path.glob("run-*.parquet")}) == 2


def test_a_users_equal_inputs_share_a_split(tmp_path):
    resolve_job(write_generator(tmp_path, "x.round(), x[:, 0]"), "settings").prepare(tmp_path / "data")
    frame, layout = read_dataset(tmp_path / "data")
    assert frame.groupby(layout.inputs)["split"].nunique().max() == 1 < frame["split"].nunique()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("None", "expected it to return"),
        ("x, x", "have the shapes"),
        ("x, x[:, 0] * float('nan')", r"y\[0\] is not finite"),
        ("x, x[:, 0], [(1, 4)]", r"pairs: \[1, 4\]"),
        ("x * 0, x[:, 0]", "1 distinct inputs"),
        ("x,,", "cannot be loaded"),
    ],
)
def test_a_faulty_generator_is_refused_by_name(tmp_path, result, message):
    with pytest.raises(UserError, match=f"mine.py.*{message}"):
        resolve_job(write_generator(tmp_path, result), "settings").prepare(tmp_path / "data")
