import json

import numpy as np
import pandas as pd

from examples import annomi
from srcg.core.files import read_json
from srcg.tasks.refnet.text_encoder import Encoder


def test_a_file_shaped_like_annomi_is_converted_and_scored_out_of_fold(tmp_path, monkeypatch):
    rows = [
        {
            "transcript_id": dialogue,
            "mi_quality": "high" if dialogue % 4 > 1 else "low",
            "video_title": "gives it away",
            "video_url": f"video-{dialogue // 2}",
            "utterance_id": turn,
            "timestamp": "00:09:025" if dialogue == turn == 1 else f"00:{dialogue:02}:{turn:02}",
            "interlocutor": "client" if turn % 2 else "therapist",
            "utterance_text": f"Turn {turn}, of {dialogue}.",
            "main_therapist_behaviour": "n/a" if turn % 2 else annomi.ACTIONS[turn // 2],
            "client_talk_type": "change" if turn % 2 else "n/a",
        }
        for dialogue in range(20)
        for turn in range(8)
    ]
    csv, out = tmp_path / "made-up.csv", tmp_path / "annomi.jsonl"
    pd.DataFrame(rows).to_csv(csv, index=False)
    annomi.convert(csv, out)
    assert "gives it away" not in out.read_text()
    assert json.loads(out.read_text().splitlines()[0])["tokens"][:2] == [
        {"token_name": "question", "text": "Turn 0, of 0.", "metrics": {"quality": 0}},
        {"token_name": "change", "text": "Turn 1, of 0.", "metrics": {"valence": 1}},
    ]

    monkeypatch.setattr(
        Encoder, "encode_cached", lambda _, texts: np.array([[len(text), int(text[5])] for text in texts], np.float32)
    )
    monkeypatch.setattr(Encoder, "revision", "0" * 40)
    annomi.evaluate(csv, tmp_path / "folds", ["epochs=1"])
    pooled = read_json(tmp_path / "folds" / "metrics.json")["cross_validation"]
    assert (pooled["folds"], pooled["examples"]) == (5, 20 * 7)
    assert sum(scores["count"] for scores in pooled["actions"]["by_action"]) == 20 * 3
    assert pooled["baselines"]["count_or_last"]["action_accuracy"] == 1
