import numpy as np
import pytest
from sklearn import metrics

from srcg.tasks.refnet import baselines
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.scores import Scorer, compare_scores, compute_calibration_error
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.training_data import build_training_data
from srcg.tasks.thoughts.reader import records_to_table


def generate_labels(seed, count=200):
    random = np.random.default_rng(seed)
    return np.column_stack(
        [random.normal(size=(count, 2)), random.integers(2, size=count), random.integers(5, size=count)]
    )


def test_scores_equal_scikit_learns():
    labels, actual, weights = (
        generate_labels(0),
        generate_labels(1),
        np.random.default_rng(2).integers(4, size=200).astype(float),
    )
    actual[:, 2] = (actual[:, 0] + labels[:, 2]).round()  # with ties
    expected = [
        metrics.accuracy_score(labels[:, 3], actual[:, 3], sample_weight=weights),
        metrics.f1_score(labels[:, 3], actual[:, 3], average="macro", sample_weight=weights),
        metrics.roc_auc_score(labels[:, 2], actual[:, 2], sample_weight=weights),
        *metrics.mean_absolute_error(labels[:, :2], actual[:, :2], sample_weight=weights, multioutput="raw_values"),
    ]
    missing = np.full((1, 4), np.nan)
    scorer = Scorer(np.vstack([actual, actual[:1]]), np.vstack([labels, missing]))
    assert scorer(np.append(weights, 1)) == pytest.approx(expected)


def test_verdicts_can_say_no():
    labels = generate_labels(0)

    def verdicts(predictions, units):
        return {
            actual["verdict"]
            for actual in compare_scores(predictions, {"other": generate_labels(1)}, labels, units)["verdicts"]
        }

    assert verdicts(labels, np.arange(200)) == {"yes"}
    assert verdicts(generate_labels(1), np.arange(200)) == {"no better than other"}
    assert verdicts(labels, np.arange(200) % 3) == {"undecided"}


def test_repeating_a_groups_examples_does_not_narrow_the_interval():
    once, repeated = (
        compare_scores(
            generate_labels(1, 20).repeat(n, 0),
            {"other": generate_labels(2, 20).repeat(n, 0)},
            generate_labels(0, 20).repeat(n, 0),
            np.arange(20).repeat(n),
        )
        for n in (1, 30)
    )
    assert repeated["intervals"]["refnet"]["valence_mae"] == pytest.approx(once["intervals"]["refnet"]["valence_mae"])


def test_calibration_error():
    assert compute_calibration_error(np.array([0.5, 0.5, 1, 1]), np.array([0, 1, 0, 1])) == 0.25


def test_the_count_table_reads_two_names_and_the_last_value_is_the_last_given():
    names = ["recall", "recall", "reframe", "reframe"] * 25
    tokens = [
        {"embed": [1], "token_name": name, "metrics": {"valence": index if index % 2 else None}}
        for index, name in enumerate(names)
    ]
    splits = build_training_data(
        RefNetSettings(), Corpus(records_to_table([{"tokens": tokens}], "x").to_batches(), "x"), None
    )
    actual, test = baselines.predict_count_or_last(splits)[1:], splits.test[1:]
    assert (actual[:, 3:].argmax(1) == test.labels[:, 3]).all()
    assert (actual[:, 0] == test.ends - 1 - test.ends % 2).all()
