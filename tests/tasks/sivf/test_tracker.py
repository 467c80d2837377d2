import pytest
import torch

from srcg.models.graph.network import SRCG
from srcg.tasks.sivf.tracker import SIVF


def test_tracker_measures_a_copy_of_the_graph_at_each_epoch():
    model = SRCG(4, 1, num_nodes=4, node_dim=4, reasoning_steps=2, initial_density=0)
    sivf = SIVF(model)
    with pytest.raises(ValueError, match="record_epoch"):
        sivf.summarize_run()
    model.A[0, 1] = model.A[1, 0] = 0.1
    sivf.record_epoch(torch.tensor(0.5), task_loss=torch.tensor(2.0))
    sivf.record_epoch(0.5)
    model.A[0, 1] = 0
    sivf.record_epoch(0.25)

    columns = {name: [row[name] for row in sivf.history] for name in ("edges", "efficiency", "spectral_radius")}
    assert columns == {"edges": [2, 2, 1], "efficiency": [0.25] * 3, "spectral_radius": pytest.approx([0.1, 0.1, 0])}
    assert sivf.history[0]["task_loss"] == 2 and not sivf.graphs[0].any()
    assert sivf.summarize_run()["mean_motif_reuse"] == pytest.approx((1 + 0.5**0.5) / 2)
