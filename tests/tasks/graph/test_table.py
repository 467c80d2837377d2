import io
import uuid

import numpy as np
import pandas as pd
import pytest

from srcg import load
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.models.sivf.verdicts import judge_learning_from_metrics
from srcg.tasks.graph.dataset import read_dataset
from srcg.tasks.graph.job import resolve_job
from srcg.tasks.graph.settings import GraphSettings
from srcg.tasks.graph.training_data import load_training_data
from srcg.tasks.tables.frames import wrap_rows
from srcg.tasks.tables.reader import read_raw_table
from srcg.tasks.tables.schema import ColumnFormat, convert_table
from srcg.tasks.training.summary import format_training_summary
from tests.tasks.graph.tiny import MODEL, train_tiny_model

TRAINING = MODEL | {"node_dim": 16, "epochs": 15, "learning_rate": 0.02}


def create_table(row_count=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(3000, 3)).round(4), columns=["a", "b", "Größe"])
    frame["colour"] = random.choice(["red", "green", "blue"], 3000)
    frame["price"] = 1e6 + 100 * (frame["a"] * frame["b"] + 2 * (frame["colour"] == "red"))
    frame["kind"] = np.select([frame["a"] > 0.5, frame["a"] < -0.5], ["=high", "low"], "middle")
    frame.loc[::17, "Größe"] = np.nan
    return frame[:row_count].copy()


def save_csv(frame, path):
    frame.to_csv(path, index=False)
    return str(path)


def prepare_frame(tmp_path, frame, **values):
    resolve_job({"file": save_csv(frame, tmp_path / "t.csv"), "target": "price"} | values, "settings").prepare(
        tmp_path / "p"
    )
    return read_dataset(tmp_path / "p")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("table") / "model"
    values = {"file": save_csv(create_table(), directory.with_suffix(".csv")), "target": ["price", "kind"]}
    return directory, train_tiny_model(directory, TRAINING | values | {"baselines": ["linear", "mlp", "trees"]})


def test_numbers_and_classes_are_learned_together_from_mixed_columns(trained):
    directory, metrics = trained
    assert metrics["targets"]["price"]["r2"] > 0.85 and metrics["targets"]["kind"]["accuracy"] > 0.85
    assert set(metrics["baselines"]) == {"constant", "linear", "mlp", "trees"}
    assert metrics["test"]["skill"] > metrics["baselines"]["linear"]["skill"] > 0.3
    assert ["a", "b"] in [pair["columns"] for pair in read_json(directory / "model.json")["interactions"]]


def test_scaling_comes_from_training_rows_and_the_best_epoch_is_the_one_scored(trained):
    directory, metrics = trained
    frame, _ = read_dataset(directory.with_suffix(".parquet"))
    model, test = load(directory), frame[frame["split"] == "test"]
    assert model.columns[0].mean == pytest.approx(frame["a"][frame["split"] == "train"].mean())
    rmse = ((model.predict(test)["prediction_price"] - test["price"]) ** 2).mean() ** 0.5
    assert rmse == pytest.approx(metrics["targets"]["price"]["rmse"], rel=1e-4)
    assert 0 < model.held_out_loss(directory.with_suffix(".parquet")) < 0.15


def test_columns_are_matched_by_name_in_any_form(trained, tmp_path):
    model, rows = load(trained[0]), create_table(20)
    expected = model.predict(rows)
    reordered = rows.iloc[:, ::-1].assign(extra=1, colour=rows["colour"].str.upper()).rename(columns={"a": " A "})
    for form in (
        save_csv(reordered, tmp_path / "reordered.csv"),
        reordered,
        rows.to_dict("records"),
        rows.iloc[:, :4].to_numpy(),
    ):
        pd.testing.assert_frame_equal(model.predict(form), expected)
    assert model.predict({"a": 1, "b": None, "größe": 0, "colour": "unseen"}).notna().all(axis=None)
    assert len(model.predict(model.example())) == 1

    model.write_predictions(tmp_path / "reordered.csv", text := io.StringIO())
    assert "'=high" in text.getvalue() and ",=high" not in text.getvalue()
    with pytest.raises(UserError, match="colour"):
        model.predict(rows.drop(columns="colour"))
    with pytest.raises(UserError, match="row 2, column 'a': 'x' is not a finite number"):
        model.predict(rows[:2].assign(a=[1, "x"]))


def test_new_rows_move_no_old_row_and_duplicates_stay_together(tmp_path):
    old, _ = prepare_frame(tmp_path, create_table(200))
    grown = pd.concat([create_table(400), create_table(50)]).iloc[:, ::-1]
    new, _ = prepare_frame(tmp_path, grown)
    assert new["split"][:200].tolist() == old["split"].tolist()
    assert new["split"][400:].tolist() == old["split"][:50].tolist()


def test_a_group_stays_in_one_split_and_is_no_input(tmp_path):
    frame, layout = prepare_frame(
        tmp_path, create_table(200).assign(site=np.arange(200) // 5, ID=np.arange(200)), group="site"
    )
    assert frame["split"].groupby(np.arange(200) // 5).nunique().eq(1).all()
    assert not {"site", "ID"} & set(layout.inputs)


def test_a_test_file_is_the_whole_test_split(tmp_path):
    frame, _ = prepare_frame(
        tmp_path, create_table(100), test=save_csv(create_table(130)[100:].iloc[:, ::-1], tmp_path / "test.csv")
    )
    assert frame["a"][frame["split"] == "test"].tolist() == create_table(130)["a"][100:].tolist()


@pytest.mark.parametrize("link", ["inputs", "id", "site"])
def test_overlap_with_the_test_file_is_counted_and_not_trained_on(tmp_path, link):
    train, test = create_table(100), create_table(110)[80:] if link == "inputs" else create_table(130)[100:]
    if link != "inputs":
        train, test = train.assign(**{link: range(100)}), test.assign(**{link: np.arange(80.0, 110)})
    group = {"group": "site"} if link == "site" else {}
    frame, layout = prepare_frame(tmp_path, train, test=save_csv(test, tmp_path / "test.csv"), **group)
    assert frame["a"][frame["split"] != "test"].tolist() == train["a"][:80].tolist()
    assert (frame["split"] == "test").sum() == 30
    assert any(note.startswith("20 of 100 rows share") for note in layout.report["notes"])


def test_skill_ignores_a_training_mean_skewed_by_outliers(tmp_path):
    rows, test = create_table(100), save_csv(create_table(200)[100:], tmp_path / "test.csv")
    rows.loc[:2, "price"] = 1e15
    metrics = train_tiny_model(
        tmp_path / "model", TRAINING | {"file": save_csv(rows, tmp_path / "t.csv"), "target": "price", "test": test}
    )
    assert metrics["test"]["skill"] == pytest.approx(metrics["test"]["r2"])
    assert judge_learning_from_metrics(metrics)[0]["verdict"] != "learned"


def test_rows_without_a_target_are_left_out_and_counted(tmp_path):
    rows = create_table(50)
    rows.loc[[7, 9], "price"] = np.nan
    frame, layout = prepare_frame(tmp_path, rows)
    assert len(frame) == 48
    assert "Left out 2 row(s) of t.csv with no target, the first at line 9." in layout.report["notes"]


def test_summary_states_how_columns_were_read_and_rows_split(trained):
    summary = format_training_summary(trained[0])
    assert "Read as numbers: a, b, Größe.\nRead as categories: colour." in summary and "Split at random" in summary


def test_identifiers_are_not_inputs_and_sorted_features_are(tmp_path):
    counter, random = np.arange(100), np.random.default_rng(0)
    identifiers = {
        "row": counter + 1,
        "shuffled": random.permutation(counter),
        "ticket": 5000 + counter,
        "entry": 5000 + random.integers(1, 5, 100).cumsum(),
        "order_number": random.integers(10**6, size=100),
        "CustomerId": random.integers(10**6, size=100),
        "contact": [f"user{index % 10}@example.org" for index in counter],
        "name": [f"name {index // 3}" for index in counter],
    }
    features = {"year": 1900 + counter, "dose": counter / 4, "age": 18 + counter, "size": counter**2}
    frame, layout = prepare_frame(tmp_path, create_table(100).assign(**identifiers, **features))
    assert set(layout.report["left_out"]) == set(identifiers) and set(features) <= set(layout.inputs)
    assert not set(identifiers) & set(frame.columns)
    assert "row" in prepare_frame(tmp_path, create_table(100).assign(row=counter), number_columns="row")[1].inputs


def test_counter_that_is_the_only_variable_is_an_input_and_orders_the_split(tmp_path):
    frame, layout = prepare_frame(tmp_path, create_table(100)[["colour", "price"]].assign(x=range(100)))
    assert layout.inputs == ["colour", "x"] and frame["x"][frame["split"] == "test"].min() == 85


@pytest.mark.parametrize("seed", range(8))
def test_no_held_out_input_equals_a_training_input(tmp_path, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.integers(30, size=300) / 10, "price": random.normal(size=300)})
    frame["a"] += random.choice([0, 1e-15], 300) * frame["a"]
    frame["c"] = random.choice(["x", "X", "y", "NA", ""] * 10 + [f"rare {index}" for index in range(15)], 300)
    frame = frame.assign(id=range(300), row=range(300), contact=[f"{index}@example.org" for index in range(300)])
    values = {"test": save_csv(frame[280:], tmp_path / "test.csv")} if seed % 2 else {}
    prepare_frame(tmp_path, frame[:280], **values)
    (level,) = load_training_data(tmp_path / "p", GraphSettings()).levels
    train, validation, test = ({*map(tuple, rows.x.tolist())} for rows in (level.train, level.validation, level.test))
    assert train and test and not train & (validation | test)


@pytest.mark.parametrize("values", [{}, {"ignore": "date"}, {"split": "time", "time_column": "date"}])
def test_rows_sorted_by_date_are_split_by_time(tmp_path, values):
    rows = create_table(100).assign(date=pd.date_range("2023-01-01", periods=100))
    frame, layout = prepare_frame(tmp_path, rows, **values)
    assert frame["split"].tolist() == ["train"] * 75 + ["validation"] * 10 + ["test"] * 15
    assert any(note.startswith("Split by time (date)") for note in layout.report["notes"])
    assert "test" in prepare_frame(tmp_path, rows, split="random")[0]["split"][:50].tolist()


@pytest.mark.parametrize("dtype", ["int64", "datetime64[s]"])
def test_copies_with_a_unique_column_share_a_split(tmp_path, dtype):
    references = np.random.default_rng(0).choice(10**9, 300, replace=False).astype(dtype)
    frame, _ = prepare_frame(tmp_path, pd.concat([create_table(60)] * 5).assign(reference=references))
    assert frame.groupby("a")["split"].nunique().max() == 1


@pytest.mark.parametrize("labels", [np.arange(90) // 3, [f"P{index // 3}" for index in range(90)]])
def test_repeated_identifier_of_another_name_is_a_group(tmp_path, labels):
    frame, layout = prepare_frame(tmp_path, create_table(90).assign(patient_id=labels))
    assert layout.report["split"] == "group" and frame["split"].groupby(frame.index // 3).nunique().max() == 1


def test_test_file_overlap_is_found_by_an_identifier_of_another_name(tmp_path):
    rows = create_table(100).assign(customer_id=range(1000, 1100))
    test_path = save_csv(rows[:20].assign(a=lambda frame: frame["a"] + 1), tmp_path / "test.csv")
    assert prepare_frame(tmp_path, rows, test=test_path)[1].report["test_overlap"] == 20


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("Time (s)", np.arange(96) / 10),
        ("TradeDate", 44000 + np.arange(96)),
        ("elapsed_time", pd.to_timedelta(np.arange(96), "min")),
        ("month", pd.date_range("2024-01-01", periods=8, freq="MS").repeat(12)),
    ],
)
def test_other_sorted_time_columns_order_the_split(tmp_path, name, times):
    _, layout = prepare_frame(tmp_path, create_table(96).assign(**{name: times}))
    assert layout.report["split"] == "time" and name in layout.inputs


def test_rows_that_share_only_categories_are_not_copies(tmp_path):
    rows = create_table().assign(shop=np.arange(600) % 29, price=lambda frame: frame["shop"] * 2)
    assert (
        prepare_frame(tmp_path, rows[["a", "colour", "shop", "price"]])[0].groupby("shop")["split"].nunique().min() > 1
    )


def test_year_month_and_day_columns_order_the_split_together(tmp_path):
    dates = pd.date_range("2023-11-01", periods=100)
    frame, _ = prepare_frame(tmp_path, create_table(100).assign(day=dates.day, month=dates.month, year=dates.year))
    assert frame["split"].tolist() == ["train"] * 75 + ["validation"] * 10 + ["test"] * 15


def test_sentinel_does_not_collapse_the_scale_of_an_input(tmp_path):
    rows = create_table(200)[["a", "price"]]
    rows.loc[:5, "a"] += 9e9
    prepare_frame(tmp_path, rows)
    inputs = load_training_data(tmp_path / "p", GraphSettings()).levels[0].train.x
    assert inputs.abs().median() > 0.3 and inputs.abs().max() < 20


def test_parquet_uuid_is_an_identifier(tmp_path):
    create_table(50).assign(key=[uuid.UUID(int=index) for index in range(50)]).to_parquet(tmp_path / "t.parquet")
    _, layout = prepare_frame(tmp_path, create_table(0), file=str(tmp_path / "t.parquet"))
    assert layout.report["left_out"] == {"key": "identifier"}


def test_periods_and_iso_durations_give_the_same_values_by_every_route(tmp_path):
    rows = pd.DataFrame(
        {"month": pd.PeriodIndex(["2024-02", None], freq="M"), "wait": pd.to_timedelta([-5, 90000], "s")}
    )
    rows.to_parquet(tmp_path / "t.parquet")
    strings = {"month": ["2024-02", ""], "wait": [wait.isoformat() for wait in rows["wait"]]}
    for table in [read_raw_table(tmp_path / "t.parquet"), *map(wrap_rows, [rows, rows.to_dict("records"), strings])]:
        values = convert_table(table, [ColumnFormat("month", "date"), ColumnFormat("wait", "duration")])
        np.testing.assert_array_equal(values["month"], [pd.Timestamp("2024-02-01").timestamp(), np.nan])
        assert values["wait"].tolist() == [-5, 90000]


def test_date_order_resolves_ambiguous_dates(tmp_path):
    rows = create_table(50).assign(date=["01/02/2024", "03/04/2024"] * 25)
    for date_order, expected in {"day_first": "2024-02-01", "month_first": "2024-01-02"}.items():
        assert prepare_frame(tmp_path, rows, date_order=date_order)[0]["date"][0] == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("labels", "task", "expected"),
    [
        (["4.1", "4.10", "007"], "classification", ["007", "4.1", "4.10"]),
        (["1", "2", "5"], "classification", [1, 2, 5]),
        (["yes", "no", "NA"], "auto", ["no", "yes"]),
        (["+", "-", "None"], "auto", ["+", "-", "None"]),
    ],
)
def test_class_labels_keep_their_spelling(tmp_path, labels, task, expected):
    prepare_frame(tmp_path, create_table(60).assign(price=labels * 20), task=task)
    assert load_training_data(tmp_path / "p", GraphSettings()).levels[0].targets[0].classes == expected


def test_ignored_column_is_never_converted(tmp_path):
    create_table(50).assign(tags=[["p"]] * 50).to_parquet(tmp_path / "t.parquet")
    _, layout = prepare_frame(tmp_path, create_table(0), file=str(tmp_path / "t.parquet"), ignore="tags")
    assert layout.report["left_out"] == {"tags": "ignored"}


def test_accuracy_is_undefined_if_the_test_split_lacks_the_rare_class(tmp_path):
    rows = create_table(80).assign(price=["rare"] * 4 + ["common"] * 76)
    files = {"file": save_csv(rows[:60], tmp_path / "t.csv"), "test": save_csv(rows[60:], tmp_path / "test.csv")}
    metrics = train_tiny_model(tmp_path / "model", MODEL | files | {"target": "price", "epochs": 2})
    assert metrics["test"]["accuracy"] is None and metrics["test"]["skill"] == 0
    assert "undefined: the test split has no row of class 'rare'" in format_training_summary(tmp_path / "model")


@pytest.mark.parametrize(
    ("frame", "values", "message"),
    [
        (create_table(5), {}, "too few rows to split"),
        (create_table(50), {"target": "prise"}, "price"),
        (create_table(50).assign(price=3), {}, "column 'price': the target has one value"),
        (create_table(50).assign(price=[f"note {chr(200 + i)}" for i in range(50)]), {}, "too many to be classes"),
        (create_table(50), {"target": "kind", "task": "regression"}, "is not a finite number"),
        (create_table(50), {"split": "time"}, "needs a date column"),
        (pd.DataFrame({"a": [2, 3] * 9 + [45], "price": [1, 2] * 9 + [27]}), {}, "line 20: .*totals"),
    ],
)
def test_a_table_that_cannot_be_learned_is_refused(tmp_path, frame, values, message):
    with pytest.raises(UserError, match=rf"t\.csv.*{message}"):
        prepare_frame(tmp_path, frame, **values)
