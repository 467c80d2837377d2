"""What a release saved opens in every later one. Each directory here is written once and never changed."""

from pathlib import Path

import pandas as pd
import pytest

from srcg import load
from srcg.core.files import read_json
from srcg.tasks.graph.dataset import read_dataset
from srcg.tasks.sivf.evaluate import evaluate_run

pytestmark = pytest.mark.parametrize("saved", sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)


def test_srcg_opens_whole_and_predicts_as_it_did(saved):
    frame, layout = read_dataset(saved / "table.parquet")
    expected = pd.DataFrame(read_json(saved / "predictions.json")["srcg"])
    assert (len(frame), layout.targets) == (40, ["y", "kind"])
    pd.testing.assert_frame_equal(load(saved / "srcg").predict(frame[:4])[expected.columns], expected, atol=1e-4)
    assert [row["edges"] for row in evaluate_run(saved / "srcg")["epochs"]] == [
        row["edges"] for row in read_json(saved / "srcg/history.json")
    ]


def test_refnet_opens_and_predicts_as_it_did(saved):
    predictions = load(saved / "refnet").predict(saved / "thoughts.parquet")
    expected = pd.json_normalize(read_json(saved / "predictions.json")["refnet"])
    assert len(predictions) == 30
    pd.testing.assert_frame_equal(pd.json_normalize(predictions[:2])[expected.columns], expected, atol=1e-4)
