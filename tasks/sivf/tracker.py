"""SIVF for a user's own training loop."""

from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np

from srcg.tasks.sivf.evaluate import History, add_graph_measures, measure_structures, summarize_graph

if TYPE_CHECKING:
    from srcg.models.graph.network import SRCG


class SIVF:
    """Track `model`'s graph with the pipeline's measures. Create it before training, and record each epoch.

    `history` has a row for each epoch. `graphs` maps an epoch to its adjacency matrix, with 0 for the initial one.
    """

    def __init__(self, model: "SRCG") -> None:
        self.model = model
        self.history: History = []
        self.graphs = {0: self._copy_graph()}

    def record_epoch(self, reward: SupportsFloat, **values: SupportsFloat) -> dict[str, Any]:
        """Append and return a row: the epoch's mean `reward`, the measures of the current graph, and `values`."""
        epoch = len(self.history) + 1
        numbers = {name: float(value) for name, value in {"reward": reward, **values}.items()}
        self.graphs[epoch] = self._copy_graph()
        self.history.append(numbers | {"epoch": epoch})
        add_graph_measures(self.history, epoch, self.graphs, self.model.config.max_incoming)
        return self.history[-1]

    def summarize_run(self) -> dict[str, Any]:
        """Return the measures that the pipeline writes under `graph` in reports/sivf/."""
        if not self.history:
            raise ValueError("history is empty: call record_epoch(reward) after each epoch")
        return summarize_graph(self.history, measure_structures(self.history, self.graphs))

    def _copy_graph(self) -> np.ndarray:
        return self.model.A.detach().float().cpu().numpy().copy()
