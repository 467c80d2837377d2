import pytest
import torch

from srcg import SRCG
from srcg.models.graph.migration import fold_indicators


@pytest.mark.parametrize("settings", [{"num_nodes": 2}, {"num_nodes": 5, "curves": "own"}, {"preset": "paper"}])
def test_codes_predict_what_their_indicators_did(settings):
    torch.manual_seed(0)
    settings = {"node_dim": 4, "reasoning_steps": 2, "num_nodes": 3} | settings
    old = SRCG(7, columns=[0, 1, 1, 1, 1, 2, 2], **settings)
    for parameter in old.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    new = SRCG(4, columns=[0, 1, 1, 2], category_counts=[0, 3, 0, 2], **settings)
    new.load_state_dict(fold_indicators(old.state_dict(), new))

    number, flag, first, second = torch.randn(30, 1), *(torch.randint(-1, count, (30, 1)) for count in (1, 3, 2))
    indicators = torch.cat([number, first == torch.arange(3), flag, second == torch.arange(2)], 1)
    torch.testing.assert_close(new(torch.cat([number, first, flag, second], 1))[0], old(indicators)[0])
