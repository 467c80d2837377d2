import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from srcg import SRCG


def return_unbounded_noise(A, signals):
    return torch.randn_like(A) * 100


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    rule=st.sampled_from(["hebbian", "error", "random", return_unbounded_noise]),
    preset=st.sampled_from(["stable", "paper", "written"]),
    nodes=st.integers(1, 9),
    budget=st.none() | st.integers(0, 30),
    w_max=st.floats(0.01, 2),
    rewards=st.lists(st.floats(-1e4, 1), min_size=1, max_size=6),
    batch=st.integers(1, 6),
)
def test_every_rule_keeps_bounds_budget_and_no_self_loops(rule, preset, nodes, budget, w_max, rewards, batch):
    torch.manual_seed(nodes)
    options = {"max_edges": budget, "w_max": w_max, "evidence_threshold": 0.5, "initial_density": 0.4}
    model = SRCG(3, num_nodes=nodes, node_dim=2, rule=rule, preset=preset, **options)
    for reward in rewards:
        model.update_structure(torch.rand(batch, nodes, 2), reward, torch.randn(batch, nodes), torch.randn(batch, 1))
        assert model.A.abs().max() <= w_max * (1 + 1e-6)
        assert not model.A.diagonal().any()
        assert budget is None or model.get_num_edges() <= budget


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_error_rule_joins_just_the_pair_behind_the_error_in_any_units(scale):
    torch.manual_seed(0)
    model = SRCG(8, num_nodes=None, node_dim=2, rule="error", initial_density=0)
    for _ in range(20):
        x = torch.randn(32, 8) + 3
        error = (x[:, 2:3] - 3) * (x[:, 5:6] - 3) + torch.randn(32, 1)
        model.update_structure(torch.zeros(32, 8, 2), 0.0, x * scale, error * scale)
    assert model.A.nonzero().tolist() == [[2, 5], [5, 2]]


@pytest.mark.parametrize(("graph", "edges"), [("frozen", 11), ("none", 0)])
def test_a_control_starts_from_the_same_weights_and_never_changes_its_graph(graph, edges):
    torch.manual_seed(0)
    plastic = SRCG(3, num_nodes=6, node_dim=2)
    torch.manual_seed(0)
    control = SRCG(3, num_nodes=6, node_dim=2, graph=graph, frozen_edges=11)
    before = control.A.clone()
    control.update_structure(torch.ones(2, 6, 2), 1.0)

    torch.testing.assert_close(list(control.parameters()), list(plastic.parameters()))
    assert torch.equal(control.A, before)
    assert control.get_num_edges() == edges


def test_the_error_rule_keeps_a_pair_while_it_predicts_the_target_and_then_prunes_it():
    torch.manual_seed(0)
    model = SRCG(8, num_nodes=None, node_dim=2, rule="error", initial_density=0, evidence_rows=1000)

    def feed(first, second, is_learned):
        for _ in range(100):
            x, noise = torch.randn(32, 8), torch.randn(32, 1)
            target = x[:, [first]] * x[:, [second]] + noise
            model.update_structure(torch.zeros(32, 8, 2), 0.0, x, noise if is_learned else target, target)
        return model.A.triu().nonzero().tolist()

    assert feed(2, 5, is_learned=False) == feed(2, 5, is_learned=True) == [[2, 5]]
    assert feed(0, 1, is_learned=False) == [[0, 1]]
