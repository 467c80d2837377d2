"""RefNet on AnnoMI: 133 counselling dialogues, labelled by that data set's experts (Wu et al., ICASSP 2022).

    python examples/annomi.py convert AnnoMI-simple.csv data/raw/annomi.jsonl
    python examples/annomi.py evaluate AnnoMI-simple.csv outputs/annomi-folds

docs/annomi.md says where to get the file, and what stands in for what.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import pandas as pd
import typer

from srcg.core.errors import UserError, describe_error
from srcg.core.files import write_bytes
from srcg.core.validation import parse_overrides, validate_settings
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.summary import format_refnet_summary
from srcg.tasks.refnet.text_encoder import SUGGESTED_ENCODER
from srcg.tasks.refnet.train import train_model
from srcg.tasks.tables.reader import find_columns, read_table
from srcg.tasks.training.output import OutputConfig

ACTIONS = ("question", "reflection", "therapist_input", "other")
VALENCE = {"change": 1, "neutral": 0, "sustain": -1}
COLUMNS = {
    "transcript_id": "dialogue",
    "utterance_id": "turn",
    "video_url": "video",
    "mi_quality": "quality",
    "interlocutor": "speaker",
    "utterance_text": "text",
    "main_therapist_behaviour": "behaviour",
    "client_talk_type": "talk",
}
FOLDS = 5

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, help=__doc__)


def read_dialogues(csv: Path) -> list[dict[str, Any]]:
    """Return one stream per dialogue. `video_title` reveals the quality label, so it is not read."""
    table = read_table(csv, text_columns=["utterance_text", "timestamp"])  # One timestamp is malformed.
    turns = table[find_columns(table, list(COLUMNS), str(csv))].set_axis(list(COLUMNS.values()), axis=1)
    return [
        {"id": str(dialogue), "group": rows.video.iloc[0], "tokens": [convert_turn(turn) for turn in rows.itertuples()]}
        for dialogue, rows in turns.sort_values(["dialogue", "turn"]).groupby("dialogue")
    ]


def convert_turn(turn: Any) -> dict[str, Any]:
    text = "" if pd.isna(turn.text) else turn.text
    if turn.speaker == "therapist":
        return {"token_name": turn.behaviour, "text": text, "metrics": {"quality": int(turn.quality == "high")}}
    return {"token_name": turn.talk, "text": text, "metrics": {"valence": VALENCE[turn.talk]}}


@app.command()
def convert(csv: Path, out: Path) -> None:
    """Write AnnoMI-simple.csv as thought JSON Lines."""
    write_bytes(out, "".join(json.dumps(dialogue) + "\n" for dialogue in read_dialogues(csv)).encode())


@app.command()
def evaluate(csv: Path, out: Path, overrides: Annotated[list[str] | None, typer.Option("--set")] = None) -> None:
    """Cross-validate by video, and score RefNet and the baselines on the pooled out-of-fold predictions."""
    values = {"actions": ACTIONS, "encoder": SUGGESTED_ENCODER, "class_balance": 0.7, "folds": FOLDS}
    settings = validate_settings(RefNetSettings, values | parse_overrides(overrides), "--set")
    with TemporaryDirectory() as temp_directory:
        convert(csv, data := Path(temp_directory, "annomi.jsonl"))
        train_model(settings, data, OutputConfig(out, overwrite=True))
    print(format_refnet_summary(out))


if __name__ == "__main__":
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"error: {describe_error(error)}")
