"""The causal form: no step sees a later one, and every route through it gives the same predictions."""

import numpy as np
import pytest
import torch

from benchmarks.refnet_tasks import generate_distant_cue, generate_two_modalities, measure_auc
from srcg import load
from srcg.core.errors import UserError
from srcg.tasks.refnet.examples import build_examples
from srcg.tasks.refnet.overlap import hash_inputs
from srcg.tasks.refnet.windows import SequenceLayout

SMALL = {"d_model": 32, "heads": 2, "feedforward": 32, "precision": "fp32"}
FORMS = {"history": {}, "no history": {"history": False}, "not causal": {"causal": False}}


@pytest.fixture(scope="module")
def generate_record(generate_stream):
    def generate_record(length, seed):
        """A stream with edges both ways, named inputs that are sometimes missing, and record features."""
        generator, record = np.random.default_rng(seed), generate_stream(length, seed)
        for position, token in enumerate(record["tokens"]):
            inputs = {"latency": generator.random(), "image": generator.random(3).tolist(), "note": f"n{position % 3}"}
            token["inputs"] = {name: value for name, value in inputs.items() if generator.random() < 0.7}
            token["edges"] += [{"to": 0, "type": "recalls", "weight": 0.5}] * (position % 7 == 6)
        return record | {"features": {"agent": "ab"[seed % 2], "temperature": seed % 3}}

    return generate_record


@pytest.fixture(scope="module", params=FORMS)
def predictor(request, train_tiny, write_records, generate_record):
    data = write_records([generate_record(12, seed) for seed in range(14)])
    predictor = load(
        train_tiny(data, max_len=5, layers=2, epochs=1, derive_smd=True, calibrate=False, **FORMS[request.param])
    )
    assert predictor.network.heads.weight.any(1).all()  # so that the transformer affects every output
    return predictor


def stack_outputs(predictions):
    return np.array([[row["valence"], row["smd"], *row["action_probabilities"].values()] for row in predictions])


def cut_record(record, end):
    tokens = [token | {"edges": [edge for edge in token["edges"] if edge["to"] < end]} for token in record["tokens"]]
    return record | {"tokens": tokens[:end]}


@pytest.mark.parametrize("step", [1, 4, 17])
def test_nothing_after_a_step_changes_its_prediction(predictor, generate_record, step):
    record, other = generate_record(24, 20), generate_record(24, 21)
    later = [token | {"edges": [{"to": step - 1, "type": "supports"}]} for token in other["tokens"][step:]]
    before, after = (
        stack_outputs(predictor.predict(record | {"tokens": tokens}, each_step=True))
        for tokens in (record["tokens"], record["tokens"][:step] + later)
    )
    np.testing.assert_allclose(after[:step], before[:step], atol=1e-6)
    assert np.abs(after[step] - before[step]).max() > 1e-3


@pytest.mark.parametrize("batch_tokens", [7, 2048])
def test_one_pass_equals_each_prefix_and_the_stream(predictor, generate_record, monkeypatch, batch_tokens):
    records = [generate_record(length, length) for length in (21, 1, 9)]
    expected = stack_outputs(
        predictor.predict(cut_record(record, end + 1))[0] for record in records for end in range(len(record["tokens"]))
    )
    monkeypatch.setattr("srcg.tasks.refnet.windows.BATCH_TOKENS", batch_tokens)
    np.testing.assert_allclose(stack_outputs(predictor.predict(records, each_step=True)), expected, atol=1e-5)
    streams = [predictor.stream(record) for record in records]
    pushed = [stream.push(token) for stream, record in zip(streams, records, strict=True) for token in record["tokens"]]
    np.testing.assert_allclose(stack_outputs(pushed), expected, atol=1e-5)


def test_only_history_reaches_beyond_max_len(predictor, generate_record):
    record = generate_record(30, 3)
    changed = record | {"tokens": [record["tokens"][0] | {"embed": [2, -2, 2, -2]}, *record["tokens"][1:]]}
    first, second = stack_outputs(predictor.predict([record, changed]))
    assert (np.abs(first - second).max() > 1e-5) == predictor.schema.history


def test_the_work_for_a_token_is_bounded(predictor, generate_record):
    record, token_counts = generate_record(40, 0), []
    hook = predictor.network.projection.register_forward_hook(lambda _, inputs, __: token_counts.append(len(inputs[0])))
    stream = predictor.stream()
    for token in record["tokens"]:
        stream.push(token)
    hook.remove()
    assert max(token_counts) == (1 if predictor.schema.history else 5 if predictor.schema.causal else 8)  # 5, padded


@pytest.mark.parametrize("max_tokens", [5, 16_384])
def test_an_epoch_has_each_example_once(predictor, generate_record, monkeypatch, max_tokens):
    monkeypatch.setattr("srcg.tasks.refnet.windows.MAX_UPDATE_TOKENS", max_tokens)
    records = [generate_record(40, 0), generate_record(13, 1) | {"target": {"valence": 1}}, generate_record(3, 2)]
    examples = build_examples(predictor.read_rows(records), predictor.schema)
    layout = SequenceLayout(examples, predictor.schema, shuffle=True)
    batches = list(layout.iterate_batches(layout.cut_updates(8)))
    rows = np.concatenate([rows for _, rows in batches])
    assert sorted(rows) == list(range(len(examples)))
    expected = examples.corpus.read_embeddings(examples.ends[rows] - 1, examples.ends[rows])
    np.testing.assert_array_equal(torch.cat([batch.embeddings[batch.steps] for batch, _ in batches]), expected)
    if predictor.schema.history:
        assert sum(len(batch.embeddings) for batch, _ in batches) <= 2 * 39 + 13 + 2  # two passes for 39 examples
    assert hash_inputs(examples).tolist() == [hash_inputs(examples[[row]]).item() for row in range(len(examples))]


def test_named_inputs_are_checked_against_training(predictor):
    token = {"embed": [0, 0, 0, 1]}
    with pytest.raises(
        UserError, match=r"record 1: inputs\.image: it is a vector of width 2, but was a vector of width 3"
    ):
        predictor.predict({"tokens": [token | {"inputs": {"image": [1, 2]}}]})
    records = [{"tokens": [token | {"inputs": inputs}]} for inputs in ({}, {"other": 5}, {"latency": 1e9})]
    missing, unknown, extreme = predictor.predict(records)
    np.testing.assert_allclose(*stack_outputs([missing, unknown]), atol=1e-6)
    assert (missing["warning"], extreme["warning"]) == (None, "a named input is far outside the training range")


def test_a_label_beyond_max_len_is_learned_only_with_history():
    records, settings = generate_distant_cue(500, 32), SMALL | {"max_len": 4, "epochs": 5}
    assert measure_auc(records, **settings) > 0.95
    assert measure_auc(records, history=False, **settings) < 0.7


def test_a_label_of_two_modalities_is_learned_only_with_both():
    records, settings = generate_two_modalities(500), SMALL | {"epochs": 10, "layers": 1}
    assert measure_auc(records, **settings) > 0.95
    assert measure_auc(records, inputs=(), **settings) < 0.7
