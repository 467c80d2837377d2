import pytest
import torch

from srcg import SRCG
from tests.models.graph import loop_oracle

SMALL = {"input_dim": 5, "num_nodes": 7, "node_dim": 6, "reasoning_steps": 4, "initial_density": 0.5}


def run_loop_oracle(model, x):
    bias = 0 if model.W_self.bias is None else model.W_self.bias
    initial = model.encoder.encode(x[None])[0][0].transpose(0, 1)
    runs = [loop_oracle.propagate_messages(H, model.W_self.weight.T, bias, model.A, model.config) for H in initial]
    return model.head(torch.stack([run[-1].mean(0) for run in runs])[None])[0], runs


def compute_gradients(model, loss):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(model.parameters()))])


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "paper"},
        {"preset": "written"},
        {"preset": "written", "reasoning_steps": 1, "alpha_damping": 1},
        {"max_incoming": 0.05, "alpha_damping": 0.3},
        {"reasoning_steps": 2, "graph": "none"},
    ],
)
def test_outputs_and_hand_written_gradients_match_loops_under_autograd(settings):
    torch.manual_seed(0)
    model, x = SRCG(**SMALL | settings).double(), torch.randn(3, 5).double()
    lag = 2 if model.config.instability == "node" else 1
    expected, runs = run_loop_oracle(model, x)
    actual, info = model(x)

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        compute_gradients(model, actual.square().sum() + info["H_prev"].square().sum()),
        compute_gradients(model, expected.square().sum() + sum(run[-1 - lag].square().sum() for run in runs)),
    )
    with torch.no_grad():
        torch.testing.assert_close(model(x)[1], info)


@pytest.mark.parametrize("preset", ["paper", "written"])
def test_reward_and_plasticity_match_loops_over_many_updates(preset):
    torch.manual_seed(1)
    model, counts = SRCG(**SMALL, preset=preset).double(), set()
    for loss in [0.1, 3.0, 0.5, 0.0, 8.0, 0.2, 1.5, 0.1] * 3:
        x = torch.rand(4, 5).double()
        with torch.no_grad():
            _, info = model(x)
            expected_reward = loop_oracle.compute_reward(loss, model.A, run_loop_oracle(model, x)[1], preset)
        costs = model.compute_structure_costs(info["H_final"], info["H_prev"])
        reward = model.compute_reward(torch.tensor(loss).double(), *costs)
        states = info["H_final"] + 0.4  # similar enough for some pairs to be candidates
        expected = loop_oracle.update_edges(model.A, states.mean(0), expected_reward, preset)
        model.update_structure(states, reward)

        torch.testing.assert_close(reward, expected_reward)
        torch.testing.assert_close(model.A, expected, atol=1e-7, rtol=0)
        counts.add(model.get_num_edges())
    assert len(counts) > 2


def test_full_size_products_in_fp32_and_bf16_agree_with_fp64():
    torch.manual_seed(0)
    model, x = SRCG(), torch.randn(4, 32)
    exact = model.double()(x.double())[0]
    exact_gradient = compute_gradients(model, exact.sum()).float()
    model.float()
    torch.testing.assert_close(model(x)[0], exact.float(), atol=1e-5, rtol=1e-4)
    model.training_dtype = torch.bfloat16
    assert torch.cosine_similarity(compute_gradients(model, model(x)[0].sum()), exact_gradient, dim=0) > 0.99
    torch.testing.assert_close(model.eval()(x)[0], exact.float(), atol=1e-5, rtol=1e-4)


def test_the_published_training_loop_runs_on_the_published_api():
    model = SRCG(input_dim=32, output_dim=1, num_nodes=100, node_dim=128, reasoning_steps=20)
    before = model.A.clone()
    y_pred, info = model(torch.randn(8, 32))
    loss = y_pred.square().mean()
    energy, instability = model.compute_structure_costs(info["H_final"], info["H_prev"])
    (loss + 0.1 * energy + 0.05 * instability).backward()
    model.update_structure(info["H_final"], model.compute_reward(loss, energy, instability))

    assert y_pred.shape == (8, 1)
    assert model.A.shape == (100, 100) and not model.A.requires_grad
    assert all(weights.grad is not None for weights in model.parameters())
    assert not torch.equal(model.A, before)


def test_paper_has_the_published_size():
    model = SRCG(preset="paper")
    assert sum(weights.numel() for weights in model.parameters()) == 447_233
    assert model.get_num_edges() == 990


def test_a_local_node_reads_its_own_input_alone():
    model, x = SRCG(input_dim=4, num_nodes=None, node_dim=3), torch.randn(1, 4)
    changed = model(x + torch.tensor([0, 0, 1.0, 0]))[1]["H_initial"] != model(x)[1]["H_initial"]
    assert changed.any(2).tolist() == [[False, False, True, False]]
