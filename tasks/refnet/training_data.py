"""The splits and input schema of a training run."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from srcg.core.errors import UserError
from srcg.models.refnet.config import ACTIONS
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.examples import Examples, InputSchema, build_examples
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.splitting import Split, split_around_test, split_examples, split_folds

MAX_NAMES, MAX_EDGE_TYPES = 128, 32


@dataclass(frozen=True)
class TrainingData:
    schema: InputSchema
    train: Examples
    validation: Examples
    test: Examples
    split: Split
    folds: tuple["TrainingData", ...] = ()  # for cross-validation. They share one list of actions.

    @property
    def has_labels(self) -> np.ndarray:
        """Whether each head has any training label."""
        return np.isfinite(self.train.labels).any(0)

    @property
    def has_test_file(self) -> bool:
        return self.test.corpus is not self.train.corpus


def build_training_data(
    settings: RefNetSettings, corpus: Corpus, test_corpus: Corpus | None, base_schema: InputSchema | None = None
) -> TrainingData:
    """`base_schema` is that of a model to fine-tune. A new model takes its vocabulary from the training split."""
    has_smd = np.isfinite(corpus.metrics[:, 1]).any() or any(t["smd"] is not None for t in corpus.targets.values())
    derive_smd = corpus.has_text and not has_smd if settings.derive_smd is None else settings.derive_smd
    schema = base_schema or InputSchema(
        settings.actions, settings.max_len, derive_smd, causal=settings.causal, history=settings.reads_history
    )
    infers_actions = not base_schema and settings.actions == ACTIONS and bool(corpus.chat_actions)
    if infers_actions:
        counts = np.bincount(corpus.names + 1)[1:]
        actions = sorted(corpus.chat_actions, key=lambda name: (-counts[corpus.name_codes[name]], name))
        schema = replace(schema, actions=tuple(sorted(actions[:MAX_NAMES])))
    examples = require_examples(corpus, schema)
    if test_corpus is None:
        split = split_examples(examples, settings.split, has_test_file=False)
        test = split.select("test")
    else:
        test = require_examples(test_corpus, schema)
        split = split_around_test(examples, test, settings.split)

    def assemble(split: Split, test: Examples) -> TrainingData:
        train = split.select("train")
        fitted = base_schema or _fit_vocabulary(schema, train, settings.token_features)
        return TrainingData(fitted, train, split.select("validation"), test, split)

    data = assemble(split, test)
    for source in (corpus, test.corpus):
        source.named_inputs.require_kinds(data.schema.inputs, source.source_name)
    folds = split_folds(examples, settings.split, settings.folds) if settings.folds else ()
    data = replace(data, folds=tuple(assemble(fold, fold.select("test")) for fold in folds))
    return _drop_untrained_actions(data) if infers_actions else data


def require_examples(corpus: Corpus, schema: InputSchema) -> Examples:
    examples = build_examples(corpus, schema)
    if not len(examples):
        raise UserError(
            f"{corpus.source_name}: there are no labels to learn from. Give records a `target`, or give a stream "
            "several tokens: after the first, a token's `metrics` are labels, and so is a `token_name` among the "
            f"actions ({', '.join(schema.actions)}). For a chat log, name the label with --outcome"
        )
    return examples


def _drop_untrained_actions(data: TrainingData) -> TrainingData:
    """Keep the actions that are training labels. With fewer than two, no action is a label."""
    trained = np.unique(data.train.labels[:, 3])
    trained = trained[~np.isnan(trained)].astype(int)
    if len(trained) == len(data.schema.actions) > 1:
        return data

    def relabel(examples: Examples) -> Examples:
        labels = examples.labels.copy()
        is_kept = np.isin(labels[:, 3], trained) & (len(trained) > 1)
        labels[:, 3] = np.where(is_kept, np.searchsorted(trained, labels[:, 3]), np.nan)
        return replace(examples, labels=labels)

    splits = {name: relabel(getattr(data, name)) for name in ("train", "validation", "test")}
    actions = tuple(data.schema.actions[index] for index in trained) if len(trained) > 1 else ACTIONS
    if count := (np.isnan(splits["test"].labels[:, 3]) & ~np.isnan(data.test.labels[:, 3])).sum() * (len(trained) > 1):
        data.split.notes.append(f"{count} test action(s) are tools that training never saw, and are not scored.")
    return replace(data, schema=replace(data.schema, actions=actions), **splits)  # type: ignore[arg-type]


def _fit_vocabulary(schema: InputSchema, train: Examples, reads_inputs: bool) -> InputSchema:
    def select_most_common(values: np.ndarray, codes: dict[str, int], max_count: int) -> tuple[str, ...]:
        counts = np.bincount(values[values >= 0], minlength=len(codes))
        counter = +Counter(dict(zip(codes, counts.tolist(), strict=True)))
        return tuple(sorted(name for name, _ in counter.most_common(max_count)))

    corpus, (token_mask, edge_mask) = train.corpus, train.compute_input_masks()
    names = select_most_common(corpus.names[token_mask], corpus.name_codes, MAX_NAMES)
    edge_types = select_most_common(corpus.edges[edge_mask, 2], corpus.type_codes, MAX_EDGE_TYPES)
    inputs = corpus.named_inputs.list_present(np.flatnonzero(token_mask)) if reads_inputs else ()
    return replace(schema, names=names, edge_types=edge_types, inputs=inputs)
