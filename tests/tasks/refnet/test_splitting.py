import copy
import tracemalloc
from dataclasses import astuple
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from srcg.core.errors import UserError
from srcg.models.refnet.config import ACTIONS
from srcg.tasks.refnet.check import check_training_data
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.examples import InputSchema, build_examples
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.training_data import build_training_data
from srcg.tasks.refnet.windows import SequenceLayout, read_windows
from srcg.tasks.thoughts.reader import records_to_table

SCHEMA = InputSchema(ACTIONS, 5, True, (*ACTIONS, "reflect"), ("supports", "contradicts"))


def build_corpus(records, rows=None):
    return Corpus(records_to_table(records, "input").to_batches(rows), "input")


def split_records(records, test=None, **overrides):
    splits = build_training_data(RefNetSettings(**overrides), build_corpus(records), test and build_corpus(test))
    return splits.train, splits.validation, splits.test


def assert_same(first, second):
    torch.testing.assert_close(astuple(first), astuple(second), rtol=0, atol=0, equal_nan=True)


@settings(max_examples=15)
@given(position=st.integers(1, 11), seed=st.integers(0, 99))
def test_nothing_outside_the_window_reaches_the_input(generate_stream, position, seed):
    record, other = generate_stream(12, seed), generate_stream(12, seed + 100)
    changed = copy.deepcopy(record)
    for index in [*range(max(0, position - SCHEMA.max_len)), *range(position, 12)]:
        changed["tokens"][index] = other["tokens"][index] | {"edges": [{"to": position - 1, "type": "contradicts"}]}
    windows = [
        read_windows(build_examples(build_corpus([item]), SCHEMA)[position - 1 : position], SCHEMA)
        for item in (record, changed)
    ]
    assert_same(*windows)
    assert windows[0].lengths.tolist() == [min(position, SCHEMA.max_len)]
    assert (windows[0].edges[:, :2] < windows[0].lengths).all()


def test_a_stream_is_labelled_by_its_next_token():
    tokens = [
        {"embed": [1, 0], "token_name": "recall", "metrics": {"valence": 9}},
        {"embed": [0, 2], "token_name": "reflect", "metrics": {"quality": 1}},
        {"embed": [0, 1], "token_name": "Reframe", "metrics": {"valence": 0, "smd": 0.5}},
    ]
    labels = build_examples(build_corpus([{"tokens": tokens}]), SCHEMA).labels
    np.testing.assert_array_equal(labels, [[np.nan, 1, 1, np.nan], [0, 0.5, np.nan, 2]])


def test_records_may_span_batches(generate_stream):
    records = [generate_stream(9, 0), generate_stream(7, 1, target={"valence": 1}), generate_stream(4, 2)]
    whole, chunked = (build_examples(build_corpus(records, rows), SCHEMA) for rows in (None, 3))
    np.testing.assert_allclose(whole.labels, chunked.labels, atol=1e-6)
    torch.testing.assert_close(*(astuple(read_windows(item, SCHEMA)) for item in (whole, chunked)), equal_nan=True)


@pytest.mark.parametrize("lengths", [[6], [100], [30, 3, 50], [3] * 4, [8] * 30])
def test_splits_share_no_token(generate_stream, lengths):
    parts = split_records([generate_stream(length, seed) for seed, length in enumerate(lengths)])
    used = [{token for a, b in zip(part.starts, part.ends, strict=True) for token in range(a, b + 1)} for part in parts]
    assert all(used)
    assert not any(first & second for first, second in combinations(used, 2))
    if len(lengths) == 1:
        assert max(used[0]) < min(used[1]) < min(used[2])


def test_groups_stay_whole_and_new_data_moves_none(generate_stream):
    records = [generate_stream(4, seed, id=seed, group=f"g{seed // 3}") for seed in range(150)]
    before, after = (
        [{part.corpus.records[index].group for index in part.records} for part in split_records(records[:count])]
        for count in (90, 150)
    )
    assert sum(map(len, after)) == 50
    assert all(old <= new for old, new in zip(before, after, strict=True))


def test_duplicates_stay_together(generate_stream):
    parts = split_records([generate_stream(3, seed % 20, target={"valence": seed}) for seed in range(60)])
    assert sum(len(set(part.records % 20)) for part in parts) == 20


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"tokens": [{"embed": [1], "token_name": "recall"}] * 5}], "too few tokens to split"),
        ([{"tokens": [{"embed": [1]}], "target": {"smd": 1}}] * 9, "too few records to split"),
        ([{"tokens": [{"embed": [1], "token_name": "reflect"}] * 9}], "there are no labels"),
        (
            [{"tokens": [{"embed": [1]}, {"text": "hi"}]}],
            r"record 1: tokens\[1\].embed: missing, and no encoder is named",
        ),
        (
            [{"tokens": [{"embed": [1]}]}, {"id": "b", "tokens": [{"embed": [1]}], "target": {"next_action": "recal"}}],
            r"record 2 \(id 'b'\): target.next_action: unknown action 'recal'; did you mean 'recall'",
        ),
    ],
)
def test_check_names_what_cannot_be_trained_on(write_records, records, message):
    with pytest.raises(UserError, match=rf"thoughts\.jsonl: {message}"):
        check_training_data(RefNetSettings(), write_records(records))


def test_embeddings_are_not_held_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr("srcg.tasks.refnet.dataset.MAX_MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr("srcg.tasks.refnet.windows.BATCH_TOKENS", 64)
    tokens = [{"embed": np.full(4096, position + 1.0), "token_name": "recall"} for position in range(50)]
    (batch,) = records_to_table([{"tokens": tokens}], "input").to_batches()
    tracemalloc.start()
    try:
        examples = build_examples(Corpus([batch] * 60, "input", tmp_path), SCHEMA)  # 49 MB
        lasts = [
            window.embeddings[window.lengths.cumsum(0) - 1, -1]
            for window in SequenceLayout(examples, SCHEMA).iterate_inference_batches()
        ]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert torch.cat(lasts).tolist() == list(range(1, 50)) * 60
    assert peak < 10e6
    assert not list(tmp_path.iterdir())
