"""Train SRCG on prepared data sets, score each run beside its baselines, and write its model directory."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from srcg.core.files import hash_file
from srcg.models.graph.config import GraphConfig
from srcg.models.graph.encoders import LocalEncoder
from srcg.models.graph.network import SRCG
from srcg.models.hardware import select_device, use_threads
from srcg.tasks.graph.batching import TrainingRequest, get_batch_key, prefers_gpu
from srcg.tasks.graph.evaluate import compute_metrics, describe_model, fit_mlp_baselines
from srcg.tasks.graph.fit import fit_model
from srcg.tasks.graph.identity import identify_run
from srcg.tasks.graph.rules import load_rule, read_rule
from srcg.tasks.graph.settings import GraphSettings
from srcg.tasks.graph.snapshots import GRAPHS, encode_graphs
from srcg.tasks.graph.trainee import Trainee
from srcg.tasks.graph.training_data import TrainingData, load_training_data
from srcg.tasks.training.output import OutputConfig
from srcg.tasks.training.run import claim_training_run

type Outcome = dict[str, Any] | Exception


class _LoadedRequest(NamedTuple):
    request: TrainingRequest
    data: TrainingData
    data_hash: str


def train_model(settings: GraphSettings, data_path: Path, output: OutputConfig) -> dict[str, Any]:
    """Train one run, as a batch of one, and return its metrics."""
    [outcome] = train_models([TrainingRequest(settings, data_path, output)])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def train_models(requests: Sequence[TrainingRequest]) -> list[Outcome]:
    """Return each request's metrics, or the error that stopped it. Those whose shapes agree train as one batch."""
    outcomes: dict[int, Outcome] = {}
    batches: dict[Hashable, dict[int, _LoadedRequest]] = defaultdict(dict)
    loaded: dict[Hashable, tuple[TrainingData, str]] = {}  # a run and its controls share their data
    with use_threads(max(request.settings.threads for request in requests)):
        for index, request in enumerate(requests):
            settings, path, batch_key = request.settings, request.data_path, get_batch_key(request.settings)
            data_key = path, batch_key, settings.seed if settings.shuffle_labels else None
            try:
                if data_key not in loaded:
                    loaded[data_key] = load_training_data(path, settings), hash_file(path)
            except Exception as error:
                outcomes[index] = error
            else:
                shapes = _describe_shapes(loaded[data_key][0])
                batches[batch_key, shapes][index] = _LoadedRequest(request, *loaded[data_key])
        for batch in batches.values():
            outcomes |= _train_batch(batch)
    return [outcomes[index] for index in range(len(requests))]


def _describe_shapes(data: TrainingData) -> str:
    levels = [
        (level.epochs, level.samples_per_epoch, level.batch_size, len(level.validation.x), len(level.test.x))
        for level in data.levels
    ]
    class_counts = [[len(target.classes) for target in level.targets] for level in data.levels]
    return repr((levels, class_counts, data.input_columns, data.category_counts))


def _train_batch(batch: dict[int, _LoadedRequest]) -> dict[int, Outcome]:
    runs, (_, data, _) = [loaded.request.settings for loaded in batch.values()], next(iter(batch.values()))
    gpu_is_faster = prefers_gpu(runs, len(data.column_names), sum(level.update_count for level in data.levels))
    outcomes: dict[int, Outcome] = {}
    trainees: dict[int, Trainee] = {}
    with ExitStack() as all_claims, use_threads(runs[0].threads):
        claims = {index: all_claims.enter_context(ExitStack()) for index in batch}
        for index, loaded in batch.items():
            try:
                with claims[index] as claim:  # an error releases this run's claim alone
                    trainees[index] = _start_trainee(loaded, select_device(runs[0].device, gpu_is_faster), claim)
                    claims[index] = all_claims.enter_context(claim.pop_all())
            except Exception as error:
                outcomes[index] = error
        if trainees:
            fit_model(list(trainees.values()))
        mlp_estimates = fit_mlp_baselines([trainee for trainee in trainees.values() if not trainee.error])
        for index, trainee in trainees.items():
            try:
                with claims[index]:
                    outcomes[index] = _finish_trainee(trainee, mlp_estimates.get(trainee))
            except Exception as error:
                outcomes[index] = error
    return outcomes


def _start_trainee(loaded: _LoadedRequest, device: torch.device, claim: ExitStack) -> Trainee:
    (request, data, data_hash), settings = loaded, loaded.request.settings
    rule_source, level = request.rule_source or read_rule(settings.rule), data.levels[0]
    values = settings.model_dump(include=set(GraphConfig.model_fields))
    values["rule"] = load_rule(settings.rule, rule_source, settings.rule_settings)
    # Over more than one pass, a chance pattern in a small table would count as evidence repeatedly.
    values["evidence_rows"] = min(settings.evidence_rows, len(level.train.x))
    identity = identify_run(settings, data_hash, rule_source, request.fixed_graph)
    sources = [Path(path) for key in ("file", "test") if (path := getattr(settings, key, None))]
    run = claim.enter_context(claim_training_run(identity, settings, request.output, device, sources))

    torch.manual_seed(settings.seed)
    sizes = len(data.input_columns), sum(target.width for target in level.targets)
    model = SRCG(*sizes, columns=data.input_columns, category_counts=data.category_counts, **values)
    model.training_dtype = run.dtype
    if isinstance(model.encoder, LocalEncoder):
        model.encoder.fit_bins(level.train.x)
    if request.fixed_graph is not None:
        model.A.copy_(torch.tensor(request.fixed_graph))
    return Trainee(model, data, settings, run)


def _finish_trainee(trainee: Trainee, mlp_estimates: Sequence[Tensor] | None) -> dict[str, Any]:
    if trainee.error:
        raise trainee.error
    metrics, graphs = compute_metrics(trainee, mlp_estimates), encode_graphs(trainee.state.graphs)
    trainee.run.save(
        describe_model(trainee, metrics), trainee.load_kept_model().state_dict(), metrics, {GRAPHS: graphs}
    )
    return metrics
