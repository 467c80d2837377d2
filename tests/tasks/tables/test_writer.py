import csv
import io

import pandas as pd

from srcg.tasks.tables.writer import write_csv


def test_text_cannot_become_a_formula_and_numbers_stay_numbers():
    texts = ["=1+1", " @cmd", "-2+3", "+x", "\tx", "a\r=1", "-1.5", "a=b", "+", "-", None]
    frame = pd.DataFrame({"=name": texts, "value": -0.25, "kind": pd.Categorical(["=A1"] * len(texts))})
    stream = io.StringIO(newline="")
    write_csv(frame, stream)
    stream.seek(0)
    header, *rows = csv.reader(stream)
    assert header == ["'=name", "value", "kind"]
    assert [row[0] for row in rows] == ["'=1+1", "' @cmd", "'-2+3", "'+x", "'\tx", "a\n=1", "-1.5", "a=b", "+", "-", ""]
    assert {tuple(row[1:]) for row in rows} == {("-0.25", "'=A1")}
