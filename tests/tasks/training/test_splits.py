import numpy as np
import pytest

from srcg.core.errors import UserError
from srcg.tasks.training.folds import split_folds_by_hash, split_folds_by_time
from srcg.tasks.training.splits import (
    find_test_overlap,
    hash_keys,
    resolve_mode,
    split_by_hash,
    split_by_time,
)


def generate_keys(seed, row_count=300):
    """Groups (mostly missing), ids and inputs, each with some repeats."""
    groups, ids, inputs = np.random.default_rng(seed).integers(0, 4 * row_count, (3, row_count))
    return [
        hash_keys(f"group {group}" if group < 60 else None for group in groups // 4),
        hash_keys(f"id {value}" for value in ids),
        hash_keys(f"input {value}" for value in inputs),
    ]


def assert_no_key_spans_splits(keys, splits):
    for key in keys:
        used = (key != 0) & (splits != "excluded")
        assert len(set(zip(key[used], splits[used], strict=True))) == len(set(key[used]))


@pytest.mark.parametrize("seed", range(10))
def test_linked_rows_share_a_split(seed):
    keys = generate_keys(seed)
    splits = split_by_hash(keys, 0.15, 0.15, "file")
    assert set(splits) == {"train", "validation", "test"}
    assert_no_key_spans_splits(keys, splits)


def test_appended_rows_and_duplicates_move_no_earlier_row():
    ids, inputs = hash_keys(map(str, range(2000))), hash_keys(str(number % 500) for number in range(2000))
    splits = split_by_hash([ids, inputs], 0.1, 0.15, "file")
    assert (split_by_hash([ids[:200]], 0.1, 0.15, "file") == splits[:200]).all()
    assert ((split_by_hash([ids, inputs], 0.1, 0, "file") == "validation") == (splits == "validation")).all()
    assert abs((splits == "test").mean() - 0.15) < 0.04


def test_three_components_fill_three_splits_and_two_are_refused():
    assert len(set(split_by_hash([hash_keys("abc")], 0.1, 0.1, "file"))) == 3
    with pytest.raises(UserError, match="file: too few rows to split: 2 distinct"):
        split_by_hash([hash_keys("abc")], 0.1, 0.1, "file", links=np.array([[0, 2]]))


@pytest.mark.parametrize("seed", range(10))
def test_time_split_is_ordered_and_separates_no_ties_or_linked_rows(seed):
    keys, times = generate_keys(seed), np.random.default_rng(seed).integers(1, 40, 300)
    splits = split_by_time(times, keys, 0.15, 0.15, "file")
    assert times[splits == "train"].max() < times[splits == "validation"].min()
    assert times[splits == "validation"].max() < times[splits == "test"].min()
    assert_no_key_spans_splits(keys, splits)


def test_time_split_with_recurring_groups_is_refused():
    with pytest.raises(UserError, match="leaves a split empty"):
        split_by_time(np.arange(40), [hash_keys("ab" * 20)], 0.15, 0.15, "file")


def test_overlap_follows_chains_of_keys():
    keys = [hash_keys(["g", "g", None, None]), hash_keys("abcd")]
    assert find_test_overlap(keys, [hash_keys([None, None]), hash_keys("bd")]).tolist() == [True, True, False, True]


def test_auto_mode_prefers_groups_then_time():
    cases = [(True, True), (False, True), (False, False)]
    assert [resolve_mode("auto", *case, "file") for case in cases] == ["group", "time", "random"]
    with pytest.raises(UserError, match="requires a group"):
        resolve_mode("group", False, False, "file")


@pytest.mark.parametrize("seed", range(5))
def test_folds_test_each_row_once_and_separate_no_linked_rows(seed):
    keys = generate_keys(seed)
    folds = split_folds_by_hash(keys, 4, 0.15, "file")
    assert ((folds == "test").sum(0) == 1).all()
    for splits in folds:
        assert set(splits) == {"train", "validation", "test"}
        assert_no_key_spans_splits(keys, splits)


def test_stratified_folds_share_a_rare_class_equally():
    classes = np.arange(200) < 10
    folds = split_folds_by_hash([hash_keys(map(str, range(200)))], 5, 0.15, "file", strata=classes)
    assert (folds[:, classes] == "test").sum(1).tolist() == [2] * 5
    assert (folds[:, classes] == "validation").any(1).all()


@pytest.mark.parametrize("seed", range(5))
def test_time_folds_test_only_after_their_training_rows(seed):
    keys, times = generate_keys(seed), np.random.default_rng(seed).integers(1, 40, 300)
    folds = split_folds_by_time(times, keys, 3, 0.15, "file")
    assert (folds == "test").sum(0).max() == 1
    for splits in folds:
        assert times[splits == "train"].max() < times[splits == "validation"].min()
        assert times[splits == "validation"].max() < times[splits == "test"].min()
        assert_no_key_spans_splits(keys, splits)


def test_more_folds_than_units_are_refused():
    with pytest.raises(UserError, match="too few groups for 5 folds: 4 distinct"):
        split_folds_by_hash([hash_keys("abcd")], 5, 0.15, "file", "groups")
    with pytest.raises(UserError, match="too few time values for 5 folds"):
        split_folds_by_time(np.arange(6), [hash_keys("abcdef")], 5, 0.15, "file")
