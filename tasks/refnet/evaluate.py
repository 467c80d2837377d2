"""Scoring a trained RefNet and the baselines on the test split."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from srcg.models.refnet.config import HEADS
from srcg.tasks.refnet.examples import InputSchema
from srcg.tasks.refnet.monitor_scores import compute_action_scores, compute_monitor_scores
from srcg.tasks.refnet.probe import assign_resampling_units
from srcg.tasks.refnet.scores import VERDICT_SCORES, compare_scores, compute_calibration_error
from srcg.tasks.refnet.training_data import TrainingData
from srcg.tasks.refnet.trial import HeldOutResults

PREDICTIONS_METADATA = {"srcg.predictions.format_version": "1"}


def score_results(results: HeldOutResults, schema: InputSchema, false_alarm_rate: float) -> dict[str, Any]:
    predictions, labels = dict(results.predictions), results.labels
    has_actions = np.isfinite(labels[:, 3] + predictions["refnet"][:, 3]).any()
    metrics = compare_scores(predictions.pop("refnet"), predictions, labels, results.units)
    if has_actions:
        metrics["actions"] = compute_action_scores(results.forecasts, labels[:, 3], results.units, schema.actions)
    if results.steps is not None:
        names = [name for name in ("refnet", "tfidf_logistic", "step_number") if name in results.steps]
        metrics["monitor"] = compute_monitor_scores(results.steps, names, false_alarm_rate)
    return metrics


def evaluate_folds(folds: Sequence[HeldOutResults], schema: InputSchema, false_alarm_rate: float) -> dict[str, Any]:
    """Score the out-of-fold results together. Each fold's alarm has the threshold from its own validation runs."""
    offsets = np.cumsum([0, *(fold.units.max() + 1 for fold in folds[:-1])])
    names = [name for name in folds[0].forecasts if all(name in fold.forecasts for fold in folds)]
    tables = [
        fold.steps.assign(unit=fold.steps["unit"] + offset)
        for fold, offset in zip(folds, offsets, strict=True)
        if fold.steps is not None
    ]
    pooled = HeldOutResults(
        np.concatenate([fold.labels for fold in folds]),
        np.concatenate([fold.units + offset for fold, offset in zip(folds, offsets, strict=True)]),
        {name: np.concatenate([fold.forecasts[name] for fold in folds]) for name in names},
        {name: np.concatenate([fold.predictions[name] for fold in folds]) for name in names},
        pd.concat(tables, join="inner", ignore_index=True) if tables else None,
    )
    return {"folds": len(folds), "examples": len(pooled.labels), **score_results(pooled, schema, false_alarm_rate)}


def evaluate_model(
    results: HeldOutResults, data: TrainingData, description: Mapping[str, Any], false_alarm_rate: float
) -> tuple[dict[str, Any], bytes]:
    """Return the metrics and the contents of the predictions file."""
    labels, is_trained = results.labels, [head in description["heads"] for head in HEADS]
    forecasts, by_group = results.forecasts["refnet"], assign_resampling_units(data.test)[1]
    metrics = score_results(results, data.schema, false_alarm_rate)
    metrics["verdicts"] += _list_missing_verdicts(data, metrics["test"], description["heads"])
    metrics["calibration"] = _measure_calibration(forecasts, np.where(is_trained, labels, np.nan), description["radii"])
    action_rule = "most probable" if len(set(description["action_bonus"])) == 1 else "class-balanced"
    metrics["data"] = {
        "examples": {name: len(getattr(data, name)) for name in ("train", "validation", "test")},
        "split_by": "time" if data.split.method in ("time", "order") else "group",
        "intervals_over": "groups" if by_group else "stretches of consecutive examples",
        "action_rule": action_rule,
        "notes": data.split.notes + (_describe_action_scores(data, action_rule) if is_trained[3] else []),
    }
    sources = {"predicted" if name == "refnet" else name: values for name, values in results.predictions.items()}
    return metrics, _serialize_predictions(data, forecasts, {"true": labels, **sources})


def _describe_action_scores(data: TrainingData, action_rule: str) -> list[str]:
    notes = [f"action_accuracy and action_macro_f1 score the {action_rule} action."]
    train_labels, test_labels = data.train.labels[:, 3], data.test.labels[:, 3]
    absent = [
        name for index, name in enumerate(data.schema.actions) if index in train_labels and index not in test_labels
    ]
    if absent:
        notes.append(
            f"The test split has no example of {len(absent)} trained action(s), so the scores are undefined for "
            f"those: {', '.join(absent):.200}."
        )
    return notes


def _list_missing_verdicts(data: TrainingData, scores: Mapping[str, Any], heads: list[str]) -> list[dict[str, str]]:
    """Return verdicts that explain each claim that could not be tested."""
    rows = []
    for index, (head, key) in enumerate(VERDICT_SCORES.items()):
        claim, names = f"{head} beats the baselines", data.schema.names
        if head not in heads:
            evidence = "no training labels, so it predicts null"
            if head == "next_action" and len(names) > 1 and not data.train.corpus.is_chat:
                evidence += f". To predict token names such as {names[0]!r:.40}, list them in --actions"
            elif head == "quality" and data.train.corpus.is_chat:
                evidence += ". Name the field that holds it with --outcome"
            rows.append((claim, "not trained", evidence))
        elif scores[key] is None:
            cause = "no label" if np.isnan(data.test.labels[:, index]).all() else "only one class"
            rows.append((claim, "undecided", f"{key} is undefined: the test split has {cause}"))
    if data.split.method == "time" and not data.has_test_file:
        rows.append(("it holds for new streams", "undecided", "too few streams to hold one out: each was cut by time"))
    return [dict(zip(("claim", "verdict", "evidence"), row, strict=True)) for row in rows]


def _measure_calibration(
    forecasts: np.ndarray, labels: np.ndarray, radii: Mapping[str, float | None]
) -> dict[str, Any]:
    labelled, coverages = np.isfinite(labels).T, {}
    for index, (head, radius) in enumerate(radii.items()):
        errors = np.abs(forecasts[:, index] - labels[:, index])[labelled[index]]
        coverages[f"{head}_coverage"] = None if radius is None or not len(errors) else float((errors <= radius).mean())
    actions = forecasts[labelled[3], 3:]
    return coverages | {
        "quality_ece": compute_calibration_error(forecasts[labelled[2], 2], labels[labelled[2], 2]),
        "action_ece": compute_calibration_error(actions.max(1), actions.argmax(1) == labels[labelled[3], 3]),
    }


def _serialize_predictions(data: TrainingData, forecasts: np.ndarray, sources: Mapping[str, np.ndarray]) -> bytes:
    test, actions = data.test, pa.array(data.schema.actions)
    records = [test.corpus.records[index] for index in test.records]
    columns = {
        "record": pa.array([record.number for record in records], pa.int64()),
        "id": pa.array([record.id for record in records], pa.string()),
        "group": pa.array([record.group for record in records], pa.string()),
        "position": pa.array(test.count_steps()),
    }
    for source, values in sources.items():
        for head, column in zip(HEADS, values.astype(np.float32).T, strict=True):
            cells = pa.array(column, mask=np.isnan(column))
            columns[f"{source}_{head}"] = actions.take(cells.cast(pa.int32())) if head == "next_action" else cells
    untrained = np.isnan(sources["predicted"][:, 3])
    columns["action_probabilities"] = pa.array(list(forecasts[:, 3:]), pa.list_(pa.float32()), mask=untrained)
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns, metadata=PREDICTIONS_METADATA), sink)
    return sink.getvalue().to_pybytes()
