"""Training on one split of the data, and predicting its test split beside the baselines."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from srcg.models.refnet.config import HEADS
from srcg.models.refnet.network import RefNet
from srcg.tasks.refnet.alarm import QualityModel, build_step_model, calibrate_threshold, has_run_outcomes, score_steps
from srcg.tasks.refnet.baselines import predict_constant, predict_count_or_last
from srcg.tasks.refnet.description import describe_model
from srcg.tasks.refnet.finetune import BaseModelDirectory
from srcg.tasks.refnet.fit import fit_model
from srcg.tasks.refnet.forecast import choose_actions, compute_forecasts, convert_logits
from srcg.tasks.refnet.probe import CPU, Probe, assign_resampling_units, fit_label_scales, fit_path, fit_scales
from srcg.tasks.refnet.ranges import ValueRanges
from srcg.tasks.refnet.saved import build_network, load_ranges
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.text_baseline import TfidfBaseline
from srcg.tasks.refnet.text_fit import fit_text_path, select_terms
from srcg.tasks.refnet.training_data import TrainingData
from srcg.tasks.refnet.windows import map_batches
from srcg.tasks.training.run import TrainingRun


@dataclass(frozen=True)
class HeldOutResults:
    """The test examples' `labels` (N, 4) and resampling `units`, and the output of "refnet" and of each baseline."""

    labels: np.ndarray
    units: np.ndarray
    forecasts: dict[str, np.ndarray]  # (N, 3 + actions)
    predictions: dict[str, np.ndarray]  # (N, 4), with the selected action
    steps: pd.DataFrame | None  # of `alarm.score_steps`, if runs have outcomes


def run_trial(
    settings: RefNetSettings,
    data: TrainingData,
    base: BaseModelDirectory | None,
    run: TrainingRun,
    is_fold: bool = False,
) -> tuple[RefNet, dict[str, Any], HeldOutResults]:
    """Return the trained network, its description and its test results. A fold is not checkpointed or logged."""
    torch.manual_seed(settings.seed)
    probe, ranges, schema = Probe(data), ValueRanges.fit(data.train, data.schema), data.schema
    probe_outputs = map_batches(lambda batch: probe(ranges.clip_inputs(batch, 1)[0]), data.test, schema, CPU)
    forecasts = {
        "constant": predict_constant(data),
        "count_or_last": predict_count_or_last(data),
        "linear_probe": convert_logits(probe_outputs),
    }
    quality_models: dict[str, QualityModel] = {}
    if data.train.corpus.has_text and data.has_labels[2:].any():
        tfidf = TfidfBaseline(data)
        forecasts["tfidf_logistic"] = tfidf.predict(data.test)
        if np.isfinite(forecasts["tfidf_logistic"][:, 2]).all():
            quality_models["tfidf_logistic"] = lambda examples: tfidf.predict(examples)[:, 2]
    if base:
        original, network = base.build_networks(settings, data)
        ranges = ranges.merge(load_ranges(base.description, original))
        forecasts["before_fine_tuning"], _ = compute_forecasts(original, data.test, schema, ranges)
    else:
        network = _initialize_network(settings, data, probe)
    best_epoch = fit_model(network.to(run.device), data, settings, run, base is not None, is_fold)
    description: dict[str, Any] = describe_model(network, settings, data, ranges, base) | {"best_epoch": best_epoch}
    forecasts = {"refnet": compute_forecasts(network, data.test, schema, ranges)[0]} | forecasts
    is_trained, predictions = [head in description["heads"] for head in HEADS], {}
    for name, values in forecasts.items():
        actions = choose_actions(values, [1] if name == "constant" else description["action_bonus"])
        selected = np.column_stack([values[:, :3], np.where(np.isnan(values[:, 3]), np.nan, actions)])
        predictions[name] = np.where(is_trained, selected, np.nan)
    units, steps = assign_resampling_units(data.test, min_groups=1 if is_fold else 5)[0], None
    if has_run_outcomes(data):
        models = {
            "refnet": lambda examples: compute_forecasts(network, examples, schema, ranges)[0][:, 2],
            **quality_models,
            "step_number": build_step_model(data.train),
        }
        validation_units = assign_resampling_units(data.validation, min_groups=1)[0]
        validation_steps = score_steps(data.validation, validation_units, data, models)
        steps = score_steps(data.test, assign_resampling_units(data.test, min_groups=1)[0], data, models)
        thresholds = {name: calibrate_threshold(validation_steps, name, settings.false_alarm_rate) for name in models}
        steps = steps.assign(**{f"{name}_threshold": np.float64(value) for name, value in thresholds.items()})
        description["alarm_threshold"] = thresholds["refnet"]
    return network, description, HeldOutResults(data.test.labels.astype(float), units, forecasts, predictions, steps)


@torch.no_grad()
def _initialize_network(settings: RefNetSettings, data: TrainingData, probe: Probe) -> RefNet:
    has_text_path = settings.linear_path and data.train.corpus.hashed_text
    terms, idf = select_terms(data) if has_text_path else torch.empty(2, 0)
    network = build_network(settings, data.train.corpus.width, data.schema, len(terms))
    fit_label_scales(network, data, [0, 1])
    reuses_probe = settings.standardise and network.features.size == probe.features.size
    if reuses_probe:
        network.features = copy.deepcopy(probe.features)
    elif settings.standardise:
        fit_scales(network.features, data)
    if network.linear:
        network.linear = copy.deepcopy(probe.path) if reuses_probe else fit_path(network.features, data)
        network.linear.weight[:2] /= network.label_scale[:2, None, None]
        network.linear.bias[:2] = (network.linear.bias[:2] - network.label_centre[:2]) / network.label_scale[:2]
    if network.text:
        network.text.terms, network.text.idf = terms, idf
        fit_text_path(network, data)
    return network
