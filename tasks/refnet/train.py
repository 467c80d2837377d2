"""Training RefNet on a thought file or chat log: read, split, fit, score, and write the model directory."""

from pathlib import Path
from typing import Any

from rich.console import Console

from srcg.tasks.refnet.check import check_training_data
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.embed import read_embedded
from srcg.tasks.refnet.evaluate import evaluate_folds, evaluate_model
from srcg.tasks.refnet.finetune import BaseModelDirectory
from srcg.tasks.refnet.identity import create_encoder, identify_run
from srcg.tasks.refnet.scores import PREDICTIONS
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.text_encoder import ARCHIVE, Encoder
from srcg.tasks.refnet.training_data import TrainingData, build_training_data
from srcg.tasks.refnet.trial import run_trial
from srcg.tasks.thoughts.parquet import resolve_chat_settings
from srcg.tasks.thoughts.settings import ChatSettings
from srcg.tasks.training.model_directory import check_writable
from srcg.tasks.training.output import OutputConfig
from srcg.tasks.training.run import open_training_run

MIN_GPU_WEIGHTS = 1_000_000  # in the transformer's layers. A smaller network is limited by kernel launches.


def train_model(
    settings: RefNetSettings,
    data_path: Path,
    output: OutputConfig,
    test_path: Path | None = None,
    base: BaseModelDirectory | None = None,
) -> dict[str, Any]:
    """Train on any thought file, from new weights or from `base`, and return the metrics."""
    check_writable(output.directory, output.overwrite)
    encoder = create_encoder(settings, base)
    if encoder:  # Embedding is slow, so invalid data is rejected first.
        check_training_data(settings, data_path, test_path, base.build_schema(settings) if base else None)
        settings = settings.model_copy(update={"encoder_revision": encoder.revision})
    chat = resolve_chat_settings(data_path, settings)
    data = _load_training_data(settings, chat, data_path, test_path, encoder, base, output)
    files = {ARCHIVE: encoder.build_archive()} if encoder and encoder.is_local else {}
    identity = identify_run(settings, data_path, test_path, base)
    sources = [path for path in (data_path, test_path) if path]
    weight_count = settings.layers * settings.d_model * (4 * settings.d_model + 2 * settings.feedforward)
    with open_training_run(identity, settings, output, weight_count >= MIN_GPU_WEIGHTS, sources) as run:
        network, description, results = run_trial(settings, data, base, run)
        description |= {key: identity.settings[key] for key in ("encoder", "encoder_revision")}
        description["chat"] = chat.model_dump(mode="json", include=set(ChatSettings.model_fields), exclude_none=True)
        metrics, files[PREDICTIONS] = evaluate_model(results, data, description, settings.false_alarm_rate)
        fold_results, console = [], Console(stderr=True, quiet=output.quiet, markup=False, highlight=False)
        for number, fold in enumerate(data.folds, 1):
            console.print(f"{output.directory.name}: fold {number}/{len(data.folds)}")
            fold_results.append(run_trial(settings, fold, base, run, is_fold=True)[2])
        if data.folds:
            metrics["cross_validation"] = evaluate_folds(fold_results, data.folds[0].schema, settings.false_alarm_rate)
        run.save(description, network.state_dict(), metrics, files)
    return metrics


def _load_training_data(
    settings: RefNetSettings,
    chat: ChatSettings,
    data_path: Path,
    test_path: Path | None,
    encoder: Encoder | None,
    base: BaseModelDirectory | None,
    output: OutputConfig,
) -> TrainingData:
    temp_directory = next(parent for parent in output.directory.resolve().parents if parent.is_dir())

    def read_corpus(path: Path, hashed_text: bool | None) -> Corpus:
        return Corpus(read_embedded(path, encoder, chat, output.quiet), str(path), temp_directory, True, hashed_text)

    corpus = read_corpus(data_path, base.description["hashed_text"] if base else None)
    corpus.require_width(base.description["width"] if base else corpus.width or 1, str(base and base.directory))
    test_corpus = read_corpus(test_path, bool(corpus.hashed_text)) if test_path else None
    if test_corpus:
        test_corpus.require_width(corpus.width, str(data_path))
    return build_training_data(settings, corpus, test_corpus, base.build_schema(settings) if base else None)
