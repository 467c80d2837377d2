import copy

import pytest
import torch

from srcg import SRCG
from srcg.models.graph.members import OptimizerOptions
from srcg.models.graph.random_streams import draw_uniform
from srcg.models.graph.step import Member, MemberBatch
from srcg.models.graph.targets import Target
from tests.models.graph import loop_oracle
from tests.models.graph.test_network import run_loop_oracle

CPU = torch.device("cpu")
SIZES = {"input_dim": 4, "num_nodes": 6, "node_dim": 4, "reasoning_steps": 2, "head_dim": 5, "bins": 3}
NUMBER, CLASSES = [Target("y")], [Target("y"), Target("two", classes=[0, 1]), Target("three", classes=[0, 1, 2])]


def add_noise(A, signals):
    return A + 0.01 * torch.randn_like(A) * signals.reward


def create_members(variants, **settings):
    members = []
    for seed, variant in enumerate(variants):
        torch.manual_seed(seed)
        model = SRCG(**SIZES, max_edges=12, initial_density=0.3, evidence_threshold=1, **settings, **variant)
        members.append(Member(model, OptimizerOptions(0.01 / (1 + seed // 2), 0.1), seed << 32, seed % 3 or None))
    return members


def create_batch(members, device=CPU, targets=NUMBER, clip=0.5):
    batch = MemberBatch(members, device, clip)
    batch.set_targets([targets] * len(members))
    return batch


BUILT_IN = [{"graph": "none"}, {}, {}, {"rule": "error"}, {"rule": "error"}, {"rule": "random"}, {"graph": "frozen"}]


def test_each_member_takes_the_50_steps_that_it_takes_alone():
    members = create_members([*BUILT_IN, {"rule": add_noise}])
    for member in members:
        member.model.double()
    inputs = torch.randn(50, len(members), 5, 4, dtype=torch.float64)
    together = create_batch(members)
    measures = torch.stack([together.step(x, x[..., :1] * x[..., 1:2]) for x in inputs])
    for index, member in enumerate(members):
        alone = create_batch([member])
        expected = torch.cat([alone.step(x, x[..., :1] * x[..., 1:2]) for x in inputs[:, index, None]])
        torch.testing.assert_close(measures[:, index], expected)
        torch.testing.assert_close(together.stack.parameters[index], alone.stack.parameters[0])
        torch.testing.assert_close(together.model.A[index], alone.model.A[0])


@pytest.mark.parametrize(("preset", "clip"), [("paper", None), ("written", 0.5)])
def test_a_member_takes_the_50_steps_of_the_loop_oracle_under_torchs_adamw(preset, clip):
    torch.manual_seed(0)
    models = [SRCG(**SIZES | {"num_nodes": 4}, preset=preset, initial_density=0.5).double() for _ in range(2)]
    batch = create_batch([Member(model, OptimizerOptions(2**-7, 0.1)) for model in models], clip=clip)
    oracle = copy.deepcopy(models[1])
    optimizer = torch.optim.AdamW(oracle.parameters(), 2**-7, weight_decay=0.1)
    for x in torch.rand(50, 2, 2, 4, dtype=torch.float64):
        batch.step(x, x[..., :1])
        predictions, runs = run_loop_oracle(oracle, x[1])
        loss = (predictions - x[1, :, :1]).square().mean()
        optimizer.zero_grad()
        (loss - loop_oracle.compute_reward(0.0, oracle.A, runs, preset)).backward()  # the loss plus the two costs
        torch.nn.utils.clip_grad_norm_(oracle.parameters(), clip or torch.inf)
        optimizer.step()
        with torch.no_grad():
            reward = loop_oracle.compute_reward(loss, oracle.A, runs, preset)
            oracle.A = loop_oracle.update_edges(
                oracle.A, torch.stack([run[-1] for run in runs]).mean(0), reward, preset
            )
    expected = torch.nn.utils.parameters_to_vector(oracle.parameters())
    torch.testing.assert_close(batch.stack.parameters[1], expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(batch.model.A[1], oracle.A, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "settings", [{}, {"preset": "paper"}, {"category_counts": [0, 3, 0, 2], "columns": [0, 1, 1, 2]}]
)
def test_the_step_has_static_shapes_and_never_reads_a_value_on_the_host(settings):
    """Meta tensors hold no values, so any read of one, or any shape that depends on one, raises."""
    meta = torch.device("meta")
    batch = create_batch(create_members(BUILT_IN, output_dim=5, **settings), meta, CLASSES)
    x, truths = torch.empty(len(BUILT_IN), 8, 4, device=meta), torch.empty(len(BUILT_IN), 8, 5, device=meta)
    batch.optimizer.scale_learning_rates(0.5)
    assert [batch.step(x, truths).shape for _ in range(2)] == [(len(BUILT_IN), 5)] * 2


def test_random_streams_are_uniform_and_unrelated_for_consecutive_keys():
    draws = draw_uniform(torch.arange(3), (20_000,))
    assert (draws.histc(10, 0, 1) / draws.numel() - 0.1).abs().max() < 0.01
    assert torch.corrcoef(torch.cat([draws[:, 1:], draws[:, :-1]])).triu(1).abs().max() < 0.03


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("settings", [{}, {"category_counts": [0, 3, 0, 2], "columns": [0, 1, 1, 2]}])
def test_a_replayed_cuda_graph_takes_the_cpus_steps(settings):
    members = create_members([{"graph": "frozen"}, {"rule": "error"}, {"rule": "error"}], **settings)
    inputs = torch.randn(20, 3, 8, 4)
    inputs[..., 1::2] = inputs[..., 1::2].sign()
    results = []
    for device in (CPU, torch.device("cuda")):
        batch = create_batch(members, device)
        for update, x in enumerate(inputs.to(device)):
            batch.optimizer.scale_learning_rates(1 - update / 20)
            batch.step(x, x[..., :1] * x[..., 2:3], is_plastic=update < 15)
        results.append((batch.stack.parameters.cpu(), batch.model.A.cpu()))
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)
