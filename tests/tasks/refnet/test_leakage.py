"""No test input equals a training input, and no test window was trained on."""

import json
from itertools import combinations

import numpy as np
import pytest

from srcg import load
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.models.refnet.config import ACTIONS
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.training_data import build_training_data
from srcg.tasks.thoughts.reader import records_to_table


def generate_tokens(generator, count, vocabulary_size=None):
    """Tokens with random labels: all distinct, or drawn from `vocabulary_size` embeddings."""
    values = (
        generator.integers(vocabulary_size, size=(count, 1)) if vocabulary_size else generator.normal(size=(count, 1))
    )
    return [{"embed": [value], "token_name": ACTIONS[int(value * 997) % 4]} for (value,) in values.tolist()]


def split_records(records, test=None, **settings):
    corpus, test_corpus = (
        Corpus(records_to_table(rows, "input").to_batches(), "input") if rows else None for rows in (records, test)
    )
    data = build_training_data(RefNetSettings(**settings), corpus, test_corpus)
    assert min(len(data.train), len(data.validation), len(data.test)) > 0
    return data


def list_inputs(examples):
    return {
        examples.corpus.read_embeddings(row.starts, row.ends).tobytes()
        for row in map(examples.__getitem__, np.arange(len(examples))[:, None])
    }


def list_tokens(examples):
    """The embeddings of all tokens that are inputs or labels."""
    ends = np.minimum(examples.ends + 1, examples.corpus.bounds[examples.records + 1])
    return set(examples.corpus.read_embeddings(examples.starts, ends).ravel().tolist())


def assert_disjoint(data, list_items):
    for first, second in combinations(map(list_items, (data.train, data.validation, data.test)), 2):
        assert not first & second


EXPORTS = {
    "duplicates": lambda tokens: [tokens] * 4,
    "growing": lambda tokens: [tokens[:end] for end in range(38, 50)],
    "sliding": lambda tokens: [tokens[start : start + 12] for start in range(0, 40, 4)],
    "excerpts": lambda tokens: [tokens, tokens[5:9], tokens[20:45]],
    "edited": lambda tokens: [[*tokens[:end], {"embed": [tokens[0]["embed"][0] + end]}] for end in (30, 40, 49)],
}


@pytest.mark.parametrize("kind", EXPORTS)
@pytest.mark.parametrize("stream_count", [1, 3, 14])
@pytest.mark.parametrize("seed", range(2))
def test_exports_of_one_stream_share_no_token_across_splits(kind, stream_count, seed):
    generator = np.random.default_rng(seed)
    exports = [tokens for _ in range(stream_count) for tokens in EXPORTS[kind](generate_tokens(generator, 50))]
    records = [{"id": index, "tokens": exports[index]} for index in generator.permutation(len(exports)).tolist()]
    assert_disjoint(split_records(records, max_len=int(generator.integers(2, 65))), list_tokens)


def test_sliding_windows_with_targets_share_no_token_across_splits():
    tokens = generate_tokens(np.random.default_rng(0), 80)
    records = [{"tokens": tokens[start : start + 5], "target": {"valence": start}} for start in range(75)]
    assert_disjoint(split_records(records), list_tokens)


@pytest.mark.parametrize("seed", range(12))
def test_equal_inputs_never_span_splits(seed):
    generator = np.random.default_rng(seed)
    records = [
        {"id": index, "tokens": generate_tokens(generator, generator.integers(8, 40), vocabulary_size=3)}
        | ({"target": {"smd": index}} if seed % 4 == 1 else {})
        for index in range(40 if seed % 2 else 2)
    ]
    test = [{"tokens": generate_tokens(generator, 8, vocabulary_size=3)}] if seed % 3 == 0 else None
    assert_disjoint(split_records(records, test, max_len=int(generator.integers(4, 9))), list_inputs)


@pytest.mark.parametrize("opening_length", [1, 3, 20])
def test_a_shared_opening_and_ending_do_not_link_records(opening_length):
    generator = np.random.default_rng(0)
    opening, ending = generate_tokens(generator, opening_length), generate_tokens(generator, 2)
    records = [{"tokens": opening + generate_tokens(generator, 3) + ending} for _ in range(100)]
    records[::10] = [{"tokens": opening}] * 10  # aborted runs
    data = split_records(records)
    assert data.split.method == "random"
    assert min(len(set(examples.records)) for examples in (data.validation, data.test)) > 5
    assert_disjoint(data, list_inputs)


def test_a_small_vocabulary_does_not_link_records():
    generator = np.random.default_rng(0)
    data = split_records([{"tokens": generate_tokens(generator, 40, vocabulary_size=3)} for _ in range(100)])
    assert not any("overlap another record" in note for note in data.split.notes)


def test_two_groups_are_not_both_trained_and_tested(generate_stream):
    records = [generate_stream(30, seed, group="ab"[seed % 2]) for seed in range(5)]
    data = split_records(records)
    assert (set(data.train.records), set(data.validation.records), set(data.test.records)) == (
        {0, 2, 4},
        {0, 2, 4},
        {1, 3},
    )
    with pytest.raises(UserError, match="too few groups"):
        split_records(records, split="group")


def test_split_setting_selects_file_order_or_whole_streams(generate_stream):
    data = split_records([generate_stream(4, seed) for seed in range(20)], split="time")
    assert (set(data.validation.records), set(data.test.records)) == ({14, 15, 16}, {17, 18, 19})
    data = split_records([generate_stream(20, seed) for seed in range(4)], split="random")
    assert not set(data.train.records) & set(data.test.records)


def test_overlap_with_a_test_file_is_removed_and_counted():
    generator = np.random.default_rng(0)
    records = [{"id": index, "group": f"g{index // 2}", "tokens": generate_tokens(generator, 5)} for index in range(30)]
    test = [
        {"id": 0, "tokens": generate_tokens(generator, 5)},
        {"group": "g1", "tokens": generate_tokens(generator, 5)},
        {"tokens": records[4]["tokens"]},
        {"tokens": records[6]["tokens"] + generate_tokens(generator, 1)},
    ]
    data = split_records(records, test)
    assert {*data.train.records, *data.validation.records} == set(range(8, 30))
    assert "overlaps 8 records" in data.split.notes[-1]
    with pytest.raises(UserError, match="too little is left to train on"):
        split_records(records[6:7], test)


@pytest.mark.parametrize("kind", ["duplicates", "growing"])
def test_copied_noise_scores_at_chance(train_tiny, write_records, kind):
    generator = np.random.default_rng(0)
    tokens = [
        {"embed": generator.normal(size=32).tolist(), "token_name": generator.choice(ACTIONS)} for _ in range(100)
    ]
    if kind == "growing":
        records = [{"id": end, "tokens": tokens[:end]} for end in range(88, 100)]
    else:
        records = [
            {
                "id": index,
                "tokens": [tokens[index % 80]],
                "target": {"next_action": tokens[index % 80 + 1]["token_name"]},
            }
            for index in range(640)
        ]
    assert read_json(train_tiny(write_records(records)) / "metrics.json")["test"]["action_accuracy"] < 0.6


def test_a_test_split_of_one_class_has_undefined_scores(train_tiny, write_records, generate_stream):
    def write_labelled(actions, offset):
        return write_records(
            [generate_stream(2, offset + i, target={"next_action": name}) for i, name in enumerate(actions)]
        )

    directory = train_tiny(write_labelled(["recall"] * 27 + ["reframe"] * 3, 0), write_labelled(["recall"] * 9, 50))
    metrics = read_json(directory / "metrics.json")
    assert metrics["test"]["action_accuracy"] is metrics["test"]["action_macro_f1"] is None
    assert "undefined: the test split has only one class" in json.dumps(metrics["verdicts"])
    assert "reframe" in metrics["data"]["notes"][-1]


def test_held_out_loss_excludes_trained_examples_under_new_ids(train_tiny, write_records, generate_stream):
    records = [generate_stream(5, seed) for seed in range(40)]
    original, renamed = (
        write_records([row | {"id": f"{prefix}{i}"} for i, row in enumerate(records)]) for prefix in "ab"
    )
    model = load(train_tiny(original))
    hashes = model.hash_training_examples(original)
    assert len(hashes) == read_json(model.directory / "metrics.json")["data"]["examples"]["train"]
    assert model.held_out_loss(original, hashes) == model.held_out_loss(original)
    assert model.held_out_loss(renamed, hashes) != model.held_out_loss(renamed)
