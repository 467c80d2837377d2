"""A row's prediction depends on neither its input route nor the other rows."""

import io
import json
import sys
from datetime import timedelta
from decimal import Decimal

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mlflow.pyfunc import scoring_server
from pandas.testing import assert_frame_equal

from srcg import load
from srcg.core.errors import UserError
from srcg.tasks.graph.row_hashes import hash_dataset_rows
from srcg.tasks.tracking.pyfunc import save_model
from tests.tasks.graph.tiny import MODEL, train_tiny_model


def generate_table(seed, row_count=120):
    """Return a table of every column type, with missing cells."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "number": random.normal(size=row_count).round(3),
            "count": pd.array(random.integers(50, size=row_count), "Int64"),
            "flag": pd.array(random.random(row_count) < 0.5, "boolean"),
            "weight": [Decimal(f"{value:.3f}") for value in random.uniform(1, 9, row_count)],
            "plan": random.choice(["None", "Basic", "Größe"], row_count),
            "zip": random.choice(["00501", "10001", "02134"], row_count),
            "code": random.choice(["1", "2", "3"], row_count),
            "date": pd.Timestamp("2022-01-01", tz="UTC") + pd.to_timedelta(random.integers(10**8, size=row_count), "s"),
            "wait": pd.to_timedelta(random.integers(10**5, size=row_count), "s"),
        }
    )
    frame = frame.mask(random.random(frame.shape) < 0.1)
    return frame.assign(id=range(row_count), y=random.normal(size=row_count))


def train_on_file(path, **values):
    train_tiny_model(path.with_name("model"), MODEL | {"file": str(path), "target": "y", "epochs": 2} | values)
    return load(path.with_name("model"))


@pytest.fixture(scope="module", params=["csv", "parquet"])
def model_directory(request, tmp_path_factory):
    path, frame = tmp_path_factory.mktemp("routes") / f"train.{request.param}", generate_table(0)
    getattr(frame, f"to_{request.param}")(path, index=False)
    train_on_file(path, text_columns="code")
    return path.with_name("model")


@pytest.fixture(scope="module")
def factor_model(tmp_path_factory):
    """A model of a semicolon file, in which y is 0, 50 or 100 by `plan`."""
    path, random = tmp_path_factory.mktemp("factors") / "train.csv", np.random.default_rng(0)
    lines = ["area;price;plan;income;fee;y"] + [
        f"{random.integers(2, 6)}.{index + 100};${index % 7},50;{['None', 'Basic', 'Gold'][index % 3]};;"
        f"{['0,3', '0,30000000000000004'][index % 2]};{index % 3 * 50}"
        for index in range(150)
    ]
    path.write_text("\n".join(lines))
    return train_on_file(path, epochs=40, learning_rate=0.02)


def predict_text(model, tmp_path, text):
    (tmp_path / "new.csv").write_text(text)
    return model.predict(tmp_path / "new.csv")


def assert_same_predictions(actual, expected):
    columns = ["prediction", "warning"]
    assert_frame_equal(*(frame[columns].reset_index(drop=True) for frame in (actual, expected)), atol=1e-5)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_prediction_is_the_same_by_every_route_and_in_any_batch(model_directory, tmp_path, seed):
    model, frame = load(model_directory), generate_table(seed, 12).drop(columns="y")
    expected = model.predict(frame)
    assert expected["prediction"].nunique() == 12 and not any(expected["warning"])
    assert expected["id"].tolist() == list(range(12))
    order = np.random.default_rng(seed).permutation(12)
    for rows in (order, order[:5], order[:1], order[1:2]):
        batch = frame.iloc[rows]
        batch.to_csv(tmp_path / "rows.csv", index=False)
        batch.to_parquet(tmp_path / "rows.parquet")
        routes = [
            tmp_path / "rows.csv",
            tmp_path / "rows.parquet",
            batch,
            pd.read_csv(tmp_path / "rows.csv"),  # As MLflow parses a CSV request.
            pd.read_csv(tmp_path / "rows.csv").to_dict("records"),
            pa.Table.from_pandas(batch),
            batch.to_dict("records"),
            batch.to_dict("list"),
            batch.drop(columns="id").to_numpy(),
            batch.assign(date=batch["date"].dt.as_unit("ms").dt.tz_convert("Asia/Tokyo")),
            batch.assign(wait=batch["wait"].dt.as_unit("ns"), plan=batch["plan"].astype("category")),
        ]
        for route in routes:
            assert_same_predictions(model.predict(route), expected.iloc[rows])


def test_pyfunc_prediction_is_the_same_in_any_batch(model_directory, tmp_path, monkeypatch):
    # Loading a pyfunc model changes both.
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(scoring_server, "parse_csv_input", scoring_server.parse_csv_input)
    pyfunc_model = mlflow.pyfunc.load_model(str(save_model(model_directory, tmp_path)))
    for seed in (1, 2, 3):
        frame = generate_table(seed, 12)
        expected = load(model_directory).predict(frame)
        for rows in (slice(None), slice(seed, seed + 1)):
            assert_same_predictions(pyfunc_model.predict(frame[rows]), expected[rows])
            response = scoring_server.invocations(frame[rows].to_csv(index=False), "text/csv", pyfunc_model, None)
            assert_same_predictions(pd.DataFrame(json.loads(response.response)["predictions"]), expected[rows])


def test_schema_has_the_inferred_types_and_no_identifier(model_directory):
    types = {column.name: column.type for column in load(model_directory).columns}
    assert list(types.values()) == ["number"] * 4 + ["text"] * 3 + ["date", "duration"]


def test_row_hashes_are_distinct_for_distinct_inputs(model_directory):
    hashes = hash_dataset_rows(model_directory.with_suffix(".parquet"), load(model_directory).description)
    assert len(set(hashes)) == 120


def test_example_and_empty_frame_are_predicted(model_directory):
    model = load(model_directory)
    assert [len(model.predict(model.example()[:row_count])) for row_count in (0, 1)] == [0, 1]


def test_saved_number_format_applies_to_strings_and_never_to_numbers(factor_model, tmp_path):
    expected = factor_model.predict([{"area": 5200, "price": 1.25, "plan": "Gold"}] * 2)
    assert not any(expected["warning"])
    rows = [{"area": "5.200", "price": 1.25, "plan": "Gold"}, {"area": 5200, "price": "$1,25", "plan": "gold\u00a0"}]
    assert_same_predictions(factor_model.predict(rows), expected)
    assert_same_predictions(predict_text(factor_model, tmp_path, "area;price;plan" + "\n5.200;1,25;Gold" * 2), expected)
    missing = factor_model.predict([{"area": value, "price": 1, "plan": "Gold"} for value in (None, "", "NA")])
    assert np.ptp(missing["prediction"]) < 1e-4 and set(missing["warning"]) == {"area: missing"}


def test_null_word_category_is_the_same_through_pandas(factor_model, tmp_path):
    text = "area,price,plan\n3000,1,None\n3000,1,Basic\n3000,1,Gold\n"
    predictions = factor_model.predict(pd.read_csv(io.StringIO(text)))
    assert predictions["prediction"].tolist() == pytest.approx([0, 50, 100], abs=5)
    assert_same_predictions(predictions, predict_text(factor_model, tmp_path, text))


def test_blank_row_and_row_of_sums_are_predicted_in_order(factor_model, tmp_path):
    text = "ID,area,price,plan\n" + "007,1000,1,Basic\n" * 4 + ",,,\n9,4000,4,Gold\n"
    predictions = predict_text(factor_model, tmp_path, text)
    assert predictions["ID"].tolist() == ["007"] * 4 + ["", "9"]
    assert predictions["prediction"].iloc[-1] == pytest.approx(100, abs=5)


def test_empty_and_constant_training_columns_change_no_prediction(factor_model):
    row = {"area": 3000, "price": 1, "plan": "Basic"}
    rows = [row | {"income": None, "fee": 0.3}, row | {"income": 50000, "fee": 0.31}]
    assert_same_predictions(factor_model.predict(rows), factor_model.predict([row, row]))


def test_out_of_range_and_unknown_values_are_bounded_and_flagged(factor_model):
    rows = pd.DataFrame({"area": [6000, 7000, 5e6, 5e30, 3000], "price": 1, "plan": ["Gold"] * 4 + ["Tin"]})
    predictions = factor_model.predict(rows)
    assert predictions["warning"].tolist() == ["", "", *["area: out of range"] * 2, "plan: unknown category"]
    modest, unclipped, large, huge, _ = predictions["prediction"]
    assert abs(modest - unclipped) > 1e-4 and large == pytest.approx(huge) and abs(huge) < 200


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"area": pd.Timestamp("2024-01-01")}, "row 1, column 'area': .* is a date"),
        ({"area": timedelta(1)}, "row 1, column 'area': .* is a duration"),
        ({"area": [[1], [2]]}, "column 'area': .*neither"),
        ({"price": "€5"}, "row 1, column 'price': '€5'"),
        ({"area": ["0.5", "1.234"]}, "row 2, column 'area': '1.234' is ambiguous"),
        ({" area": 1}, "2 columns are named 'area'"),
    ],
)
def test_invalid_input_is_refused_with_its_location(factor_model, values, message):
    with pytest.raises(UserError, match=message):
        factor_model.predict(pd.DataFrame({"area": 3000, "price": 1, "plan": ["Gold"] * 2} | values))
