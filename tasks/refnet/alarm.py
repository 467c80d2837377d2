"""The alarm: it is raised at a step whose `quality` is below a threshold, which is set on validation runs."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from srcg.tasks.refnet.examples import Examples, select_windows
from srcg.tasks.refnet.training_data import TrainingData

CONFIDENCE = 0.8  # that the false-alarm rate of new runs is within the setting

QualityModel = Callable[[Examples], np.ndarray]


def has_run_outcomes(data: TrainingData) -> bool:
    """Return True if whole streams are held out, and the quality label is constant along each one."""
    if data.split.method in ("time", "two_groups") or data.train.corpus.targets or data.test.corpus.targets:
        return False
    splits = data.train, data.validation, data.test
    outcomes = [pd.Series(examples.labels[:, 2]).dropna().groupby(pd.Series(examples.records)) for examples in splits]
    return all(len(labels) and labels.nunique().max() == 1 for labels in outcomes)


def build_step_model(train: Examples) -> QualityModel:
    """Return the baseline that knows only the step number: the training success rate of the runs that reach it."""
    labelled = train[~np.isnan(train.labels[:, 2])]
    steps, successes = labelled.count_steps(), labelled.labels[:, 2] >= 0.5
    known_steps, indices, counts = np.unique(steps, return_inverse=True, return_counts=True)
    rates = (np.bincount(indices, successes) + successes.mean()) / (counts + 1)
    return lambda examples: np.interp(examples.count_steps(), known_steps, rates)


def score_steps(
    examples: Examples, units: np.ndarray, data: TrainingData, models: Mapping[str, QualityModel]
) -> pd.DataFrame:
    """Return each model's quality at every step of the runs of `examples` that have an outcome, and the run's unit.

    A live monitor sees every step. `is_held_out` is False where a step is no example, as when training had its input.
    """
    labelled = examples[~np.isnan(examples.labels[:, 2])]
    steps = select_windows(examples.corpus, data.schema, each_step=True)
    steps = steps[np.isin(steps.records, labelled.records)]
    outcomes = np.zeros(len(examples.corpus.records), bool)
    outcomes[labelled.records] = labelled.labels[:, 2] >= 0.5
    columns = {
        "record": steps.records,
        "unit": units[np.searchsorted(examples.records, steps.records)],
        "step": steps.count_steps(),
        "success": outcomes[steps.records],
        "is_held_out": np.isin(steps.ends, labelled.ends),
    }
    return pd.DataFrame(columns | {name: model(steps) for name, model in models.items()})


def calibrate_threshold(steps: pd.DataFrame, name: str, false_alarm_rate: float) -> float | None:
    """Return the threshold for model `name`, or None if there are too few successful runs for `false_alarm_rate`.

    It is an order statistic of the successful runs' lowest quality. The conformal rank keeps the expected rate within
    the setting, and a binomial bound lowers that rank so that the realised rate usually is too. Runs of one unit are
    not independent, so with few units a normal tolerance bound on the log odds may lower the threshold further.
    """
    from scipy.special import bdtr, expit, logit, nctdtrit, ndtri

    successes = steps[steps["success"]]
    minima, unit_count = np.sort(successes.groupby("record")[name].min().to_numpy()), successes["unit"].nunique()
    count = len(minima)
    bound = max(1, int((bdtr(np.arange(count), count, false_alarm_rate) <= 1 - CONFIDENCE).sum()))
    rank = min(bound, math.floor(false_alarm_rate * (count + 1) + 1e-9))
    if not rank or unit_count < 2:
        return None
    threshold = minima[rank - 1]
    if (1 - false_alarm_rate) ** unit_count > 1 - CONFIDENCE:  # even the lowest unit is no bound
        log_odds, root = logit(minima.clip(1e-9, 1 - 1e-9)), math.sqrt(unit_count)
        factor = nctdtrit(unit_count - 1, -ndtri(false_alarm_rate) * root, CONFIDENCE) / root
        threshold = min(threshold, expit(log_odds.mean() - factor * log_odds.std(ddof=1)))
    # The margin keeps rounding from deciding between runs that share an opening, and so have equal forecasts.
    return float(threshold) * (1 - 1e-4)
