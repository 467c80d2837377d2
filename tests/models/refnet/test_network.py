import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.refnet import StockRefNet
from srcg import RefNet
from srcg.models.refnet.batch import Batch
from srcg.models.refnet.config import PAPER, Architecture
from srcg.models.refnet.dropout import POOL_SIZE, dropout
from srcg.models.refnet.linear import pool_views

SMALL = {"d_model": 16, "heads": 2, "layers": 2, "feedforward": 24}


def build_small_network(architecture):
    torch.manual_seed(0)
    network = RefNet(6, architecture, names=3, edge_types=2, **SMALL).eval()
    if network.linear:
        torch.nn.init.normal_(network.linear.weight)
    return network


def stack_outputs(outputs):
    return torch.column_stack(list(outputs.values()))


def test_the_default_is_the_published_network():
    network = RefNet()
    outputs = network(torch.randn(3, 5, 256))
    assert {name: tuple(value.shape) for name, value in outputs.items()} == {
        "valence": (3,),
        "smd": (3,),
        "quality": (3,),
        "next_action": (3, 4),
    }
    assert ((outputs["quality"] > 0) & (outputs["quality"] < 1)).all()
    assert sum(weight.numel() for weight in network.parameters()) == 4_806_151


def test_outputs_and_gradients_equal_the_stock_transformers():
    torch.manual_seed(0)
    network, stock = RefNet().eval(), StockRefNet(256).eval()

    def translate_name(name):
        return name.removeprefix("encoder.").replace("self_attn.", "").replace("in_proj_", "in_proj.")

    stock.load_state_dict({name: network.state_dict()[translate_name(name)] for name in stock.state_dict()})
    embeddings, lengths = torch.randn(4, 11, 256), torch.tensor([11, 1, 4, 7])
    actual, expected = network.compute_paths(Batch.from_padded(embeddings, lengths))[:, 0], stock(embeddings, lengths)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    (actual.square().sum() + expected.square().sum()).backward()
    for name, weight in stock.named_parameters():
        assert (network.get_parameter(translate_name(name)).grad - weight.grad).norm() < 1e-2 * weight.grad.norm()


@pytest.mark.parametrize("architecture", [PAPER, Architecture()], ids=["paper", "stable"])
@settings(max_examples=20)
@given(lengths=st.lists(st.integers(0, 20), min_size=1, max_size=6), filler=st.sampled_from([0, 1e9, torch.nan]))
def test_padding_and_neighbours_change_nothing(architecture, lengths, filler):
    network = build_small_network(architecture)
    embeddings = torch.randn(len(lengths), max(lengths) + 3, 6)
    for row, length in zip(embeddings, lengths, strict=True):
        row[length:] = filler
    batched = stack_outputs(network(embeddings, torch.tensor(lengths)))
    with torch.no_grad():
        single = torch.cat(
            [stack_outputs(network(row[None, : max(1, n)], [n])) for row, n in zip(embeddings, lengths, strict=True)]
        )
    assert batched.isfinite().all()
    torch.testing.assert_close(batched, single, atol=1e-4, rtol=0)


def test_zero_padding_needs_no_lengths():
    network, embeddings = build_small_network(PAPER), torch.randn(1, 5, 6)
    padded = torch.cat([embeddings, torch.zeros(1, 9, 6)], 1)
    torch.testing.assert_close(stack_outputs(network(padded)), stack_outputs(network(embeddings)))


def test_impossible_lengths_are_refused():
    with pytest.raises(ValueError, match="from 0 to 5"):
        build_small_network(PAPER)(torch.randn(1, 5, 6), torch.tensor([6]))


def test_an_edge_biases_attention_between_its_ends_by_type():
    network = build_small_network(Architecture())
    with torch.no_grad():
        network.features.scale[-4:] = 0  # leaves the bias as the only way for an edge to act
        network.edge_bias.zero_()[1, 0, 0] = 3

    def compute_first_layer_attention(kind):
        edges = torch.tensor([[4, 1, kind]])
        return network.compute_attention(
            Batch(torch.eye(6), torch.tensor([6]), edges=edges, edge_weights=torch.ones(1))
        )[0]

    assert compute_first_layer_attention(1)[0, 4, 1] > 0.99
    assert (compute_first_layer_attention(1) != compute_first_layer_attention(0)).any(-1).nonzero().tolist() == [[0, 4]]


def test_edges_stay_with_their_sequence_in_a_batch():
    network, embeddings, weights = build_small_network(Architecture()), torch.randn(12, 6), torch.tensor([1.0, -2.0])
    edges = torch.tensor([[2, 0, 0], [10, 5, 1]])
    batched = network(Batch(embeddings, torch.tensor([3, 9]), edges=edges, edge_weights=weights))
    single = network(
        Batch(embeddings[3:], torch.tensor([9]), edges=torch.tensor([[7, 2, 1]]), edge_weights=weights[1:])
    )
    torch.testing.assert_close(stack_outputs(batched)[1:], stack_outputs(single))


def test_the_linear_path_is_linear_in_the_summary():
    network, batch = build_small_network(Architecture()), Batch(torch.randn(14, 6), torch.tensor([1, 11, 2]))
    features = network.features(batch)
    expected = pool_views(features, batch, 64).flatten(1) @ network.linear.weight.flatten(1).T
    torch.testing.assert_close(network.linear(features, batch, 64), expected)


def test_bf16_gradients_follow_fp32s():
    batch, gradients = Batch(torch.randn(40, 6), torch.tensor([17, 23])), []
    for dtype in (torch.float32, torch.bfloat16):
        network = build_small_network(PAPER)
        network.compute_paths(batch, dtype).square().sum().backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in network.parameters()]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("count", [200_000, POOL_SIZE])
def test_dropout_is_unbiased_fresh_and_seeded(dtype, count):
    ones = torch.ones(count, dtype=dtype)
    torch.manual_seed(0)
    first, second = dropout(ones, 0.1).float(), dropout(ones, 0.1).float()
    assert first.mean() == pytest.approx(1, abs=0.005)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert (first + second == 0).float().mean() == pytest.approx(0.01, abs=0.002)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones, 0.1).float(), first)
