import io
import subprocess

import pandas as pd
import pytest

from srcg import load


def run_srcg(directory, line):
    return subprocess.run(["srcg", *line.split()], cwd=directory, capture_output=True, text=True)


def test_train_and_predict_work_in_any_directory_and_agree_with_python(tmp_path):
    rows = pd.DataFrame({"x": range(40), "y": [2.5 * x for x in range(40)]})
    rows.to_csv(tmp_path / "t.csv", index=False)
    command = "train --data t.csv --target y --epochs 2 --set baselines=[]"
    trained = run_srcg(tmp_path, command)
    assert trained.returncode == 0, trained.stderr
    assert "constant" in trained.stdout and "Results: outputs/t-1" in trained.stdout

    printed = pd.read_csv(io.StringIO(run_srcg(tmp_path, "predict outputs/t-1 t.csv").stdout))
    pd.testing.assert_series_equal(
        printed["prediction"], load(tmp_path / "outputs/t-1").predict(rows)["prediction"], atol=1e-4
    )
    assert "pass --overwrite" in run_srcg(tmp_path, f"{command} --output-dir outputs/t-1").stderr
    assert {path.name for path in tmp_path.iterdir()} == {"t.csv", "outputs"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --output-dir out --set epoch=3", "did you mean 'epochs'?"),
        ("train --output-dir out --data t.csv", "--data TABLE and --target COLUMN go together"),
        ("train --output-dir out --config none.yaml", "none.yaml: No such file"),
        ("predict nowhere t.csv", "nowhere: not a model"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, line, message):
    result = run_srcg(tmp_path, line)
    assert result.returncode == 1 and not result.stdout
    assert message in result.stderr and result.stderr.count("\n") == 1
