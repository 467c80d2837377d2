import json
import os
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mlflow.pyfunc import scoring_server

from srcg import load
from srcg.tasks.tracking.pyfunc import save_model
from srcg.tasks.tracking.store import get_tracking_uri
from tests.projects import find_free_port, is_healthy, wait_until

pytestmark = pytest.mark.xdist_group("tracking")

STORED = Path(__file__).parents[2] / "stored/v1"
# Other capitalisation than in training. pandas would read 4.10 as 4.1, None as missing and 1.250 as 1.25.
REQUEST_CSV = """\
ZIP,Release,amount,day
00501,4.1,1.250,2021-03-01
00544,4.10,"2.500,5",2021-06-01
,None,,
"""
RECORDS = [
    {"ZIP": "00501", "Release": "4.1", "amount": 1250, "day": "2021-03-01"},
    {"ZIP": 544, "Release": "4.10", "amount": 2500.5, "day": "2021-06-01"},
    {"ZIP": None, "Release": "None", "amount": None, "day": None},
]


@pytest.fixture(autouse=True)
def _restore_process_state(monkeypatch):
    """Loading a pyfunc model changes both."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(scoring_server, "parse_csv_input", scoring_server.parse_csv_input)


def write_training_table(path):
    generator = np.random.default_rng(0)
    codes, releases = generator.integers(3, size=(2, 300))
    amounts = generator.uniform(1000, 3000, 300)
    columns = {
        "zip": np.array(["00501", "00544", "00601"])[codes],
        "release": np.array(["4.1", "4.10", "None"])[releases],
        "amount": [f"{amount:_.2f}".replace(".", ",").replace("_", ".") for amount in amounts],
        "day": np.datetime64("2021-01-01") + generator.integers(300, size=300).astype("timedelta64[D]"),
        "y": (10 * codes + 5 * releases + amounts / 200).round().astype(int),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def test_pyfunc_and_served_predictions_equal_those_from_a_file(table_project, monkeypatch):
    write_training_table("table.csv")
    table_project.publish(text_columns=["zip", "release"])
    Path("new.csv").write_text(REQUEST_CSV)
    expected = load("outputs/tables/mix").predict("new.csv").prediction.tolist()
    assert len(set(expected)) == 3

    monkeypatch.setenv("MLFLOW_TRACKING_URI", get_tracking_uri())
    model_uri, port = "models:/tables-mix@champion", find_free_port()
    model = mlflow.pyfunc.load_model(model_uri)
    text_frame = pd.read_csv("new.csv", dtype=str, keep_default_na=False)
    typed_frame = pd.DataFrame(RECORDS).assign(ZIP=[501, 544, None], day=lambda frame: pd.to_datetime(frame.day))
    for rows in (RECORDS, text_frame, typed_frame, pa.Table.from_pandas(typed_frame)):
        assert model.predict(rows).prediction.tolist() == pytest.approx(expected, abs=1e-4)
    assert model.metadata.signature.outputs and len(model.predict(model.input_example)) == 1

    command = ["mlflow", "models", "serve", "-m", model_uri, "--env-manager", "local", "--port", str(port)]
    with subprocess.Popen(command, start_new_session=True) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_healthy(port))
            requests = [{"json": {layout: RECORDS}} for layout in ("inputs", "instances", "dataframe_records")]
            requests.append({"content": REQUEST_CSV, "headers": {"Content-Type": "text/csv"}})
            for request in requests:
                response = httpx.post(f"http://127.0.0.1:{port}/invocations", timeout=60, **request)
                assert response.is_success and "NaN" not in response.text, response.text
                predictions = [row["prediction"] for row in response.json()["predictions"]]
                assert predictions == pytest.approx(expected, abs=1e-4), request
            invalid = {"inputs": [RECORDS[0] | {"amount": "much"}]}
            response = httpx.post(f"http://127.0.0.1:{port}/invocations", json=invalid, timeout=60)
            assert response.status_code == 400 and "amount" in response.text
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_refnet_model_has_no_records_and_no_pickle_and_answers_requests(tmp_path):
    path = save_model(STORED / "refnet", tmp_path)
    assert (STORED / "refnet/test_predictions.parquet").exists()
    assert not [file for file in path.rglob("*") if file.suffix in (".parquet", ".npy", ".pkl", ".pt", ".pth")]
    requirements = (path / "requirements.txt").read_text().split()
    assert {f"{name}=={version(name)}" for name in ("mlflow", "safetensors", "msgspec")} <= set(requirements)
    assert not [line for line in requirements if line.startswith(("prefect", "dvc", "sentence"))]

    predictor, model = load(STORED / "refnet"), mlflow.pyfunc.load_model(str(path))
    [record] = predictor.example()
    records = [record, {"tokens": record["tokens"][:1]}]
    expected = [prediction["valence"] for prediction in predictor.predict(records)]
    for body in ({"inputs": records}, {"dataframe_records": records}):
        response = scoring_server.invocations(json.dumps(body), "application/json", model, None).response
        assert [row["valence"] for row in json.loads(response)["predictions"]] == pytest.approx(expected, abs=1e-4)


def test_script_of_a_format_1_registered_model_runs_with_this_package(tmp_path):
    path = save_model(STORED / "srcg", tmp_path)
    shutil.copyfile(Path(__file__).with_name("served_v1.txt"), path / "served.py")
    rows = pd.DataFrame([{"a": 0.5, "b": 1.0, "colour": "red"}])
    expected = load(STORED / "srcg").predict(rows)
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(str(path)).predict(rows), expected)
