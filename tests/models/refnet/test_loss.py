import pytest
import torch
from torch.nn import functional

from srcg.models.refnet.calibration import compute_conformal_radius, fit_gains
from srcg.models.refnet.loss import LossWeights, compute_head_losses


def test_the_loss_is_the_published_sum_without_the_missing_labels():
    torch.manual_seed(0)
    outputs, nan = torch.randn(3, 7, requires_grad=True), torch.nan
    labels = torch.tensor([[0.5, nan, 1, 2], [nan, nan, 0, nan], [-1, nan, nan, 0]])
    loss = LossWeights([1, 1, 0.5, 0.5], learn=False)(*compute_head_losses(outputs, labels))
    expected = (
        functional.mse_loss(outputs[[0, 2], 0], torch.tensor([0.5, -1]))
        + 0.5 * functional.binary_cross_entropy(outputs[:2, 2].sigmoid(), torch.tensor([1.0, 0]))
        + 0.5 * functional.cross_entropy(outputs[[0, 2], 3:], torch.tensor([2, 0]))
    )
    torch.testing.assert_close(loss, expected)
    loss.backward()
    assert not outputs.grad[:, 1].any()


def test_learned_weights_settle_in_inverse_proportion_to_the_losses():
    weights, losses = LossWeights([1.0] * 4, learn=True), torch.tensor([0.25, 4, 1, 0])
    optimizer = torch.optim.SGD(weights.parameters(), 0.2)
    for _ in range(100):
        optimizer.zero_grad()
        weights(losses, torch.tensor([5, 5, 5, 0])).backward()
        optimizer.step()
    assert weights.compute_weights().tolist() == pytest.approx([4, 0.25, 1, 1], rel=0.01)


def test_gains_cool_an_overconfident_path_and_silence_a_useless_one():
    torch.manual_seed(0)
    truth = 1.5 * torch.randn(4000, 7)
    labels = torch.column_stack(
        [truth[:, :2], truth[:, 2].sigmoid().bernoulli(), truth[:, 3:].softmax(1).multinomial(1)]
    )
    paths = torch.stack([4 * truth, torch.randn(4000, 7)], 1)
    gains = fit_gains(paths, labels, torch.ones(4000, 4), torch.tensor([0.5, 0.5]))
    torch.testing.assert_close(gains, torch.tensor([[0.25], [0]]).expand(2, 7), atol=0.08, rtol=0)


def test_a_radius_needs_enough_errors():
    assert compute_conformal_radius(torch.arange(1.0, 9), 0.9) is None
    assert compute_conformal_radius(torch.tensor([*range(-19, 0), torch.nan]), 0.9) == 18
