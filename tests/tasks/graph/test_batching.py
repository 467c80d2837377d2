import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from srcg.core.errors import UserError
from srcg.tasks.graph.batching import TrainingRequest, plan_batches, prefers_gpu
from srcg.tasks.graph.job import resolve_job
from srcg.tasks.graph.train import train_models
from srcg.tasks.training.output import OutputConfig
from tests.tasks.graph.test_train import InterruptingCallback
from tests.tasks.graph.tiny import GENERATED, read_directory

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def create_request(directory, values, callback=None, **fields):
    job, data_path = resolve_job(GENERATED | values, "settings"), directory.with_suffix(".parquet")
    job.prepare(data_path)
    return TrainingRequest(job.settings, data_path, OutputConfig(directory, callback=callback, quiet=True), **fields)


def read_weights(directory):
    return load_file(directory / "weights.safetensors")


def test_members_that_fail_stop_early_or_resume_leave_each_other_as_they_are_alone(tmp_path):
    (tmp_path / "rule.py").write_text("def fail(A, signals):\n    return 1 / 0\n")
    shared = {"epochs": 6, "patience": 1, "average": 0.9, "baselines": ["mlp"], "device": "cpu"}
    variants = [{"seed": 1}, {"seed": 2, "learning_rate": 0.3}, {"seed": 3, "graph": "none"}, {"node_dim": 4}]
    failing = [{"learning_rate": 1e30}, {"rule": f"{tmp_path / 'rule.py'}:fail"}, {"rule": "absent.py:rule"}]
    with pytest.raises(KeyboardInterrupt):
        train_models([create_request(tmp_path / "together-0", shared | variants[0], InterruptingCallback(2))])
    requests = [
        create_request(tmp_path / f"together-{i}", shared | variant) for i, variant in enumerate(variants + failing)
    ]
    *outcomes, diverged, raised, unreadable = train_models(requests)

    assert "diverged" in str(diverged) and isinstance(raised, ZeroDivisionError) and isinstance(unreadable, UserError)
    for index, variant in enumerate(variants):
        [alone] = train_models([create_request(tmp_path / f"alone-{index}", shared | variant)])
        assert outcomes[index]["baselines"]["mlp"] == pytest.approx(alone["baselines"]["mlp"], abs=1e-3)
        weights = (read_weights(tmp_path / f"{name}-{index}") for name in ("together", "alone"))
        torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
    assert not list(tmp_path.glob(".*.lock"))


def test_a_fixed_graph_is_trained_on_and_identifies_the_run(tmp_path):
    graphs = [np.roll(np.eye(6, dtype=np.float32), shift, 0) / 10 for shift in (1, 2)]
    train_models([create_request(tmp_path / str(i), {"graph": "frozen"}, fixed_graph=A) for i, A in enumerate(graphs)])
    assert all(np.array_equal(read_weights(tmp_path / str(index))["A"], A) for index, A in enumerate(graphs))
    assert read_directory(tmp_path / "0")["model.json"] != read_directory(tmp_path / "1")["model.json"]


def test_small_runs_are_batched_evenly_over_the_workers_and_full_size_ones_only_on_a_gpu():
    small, full = ([resolve_job({"seed": i, "preset": p}, "").settings for i in range(8)] for p in ("stable", "paper"))
    assert plan_batches(small, 2) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert max(map(len, plan_batches(full, 2))) <= 2
    assert sorted(plan_batches(small + full, 1, on_gpu=True)) == [list(range(8)), list(range(8, 16))]
    assert prefers_gpu(full[:1]) and not prefers_gpu([resolve_job(GENERATED, "").settings])


@needs_gpu
@pytest.mark.parametrize(
    "settings",
    [
        {"progressive": True, "baselines": ["linear", "mlp"], "num_nodes": 40, "node_dim": 64},
        {"progressive": True, "preset": "paper", "samples_per_epoch": 70},
        {"dataset": "wiring", "evidence_threshold": 1, "average": 0.9, "patience": 9, "num_nodes": 3},
        {"rule": "random", "max_edges": 9, "signal_shuffle_seed": 0},
    ],
)
def test_a_batch_resumes_to_the_same_bytes_on_cuda(tmp_path, settings):
    def train(name, callback=None):
        values = [settings | {"seed": seed, "epochs": 6, "device": "cuda"} for seed in (0, 1)]
        return train_models(
            [create_request(tmp_path / f"{name}-{i}", values[i], callback if i else None) for i in (0, 1)]
        )

    assert all(isinstance(outcome, dict) for outcome in train("uninterrupted"))
    with pytest.raises(KeyboardInterrupt):
        train("resumed", InterruptingCallback(2))
    train("resumed")
    for index in (0, 1):
        assert read_directory(tmp_path / f"resumed-{index}") == read_directory(tmp_path / f"uninterrupted-{index}")
