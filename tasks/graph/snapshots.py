"""The graph at each epoch, stored as a list of edges. Epoch 0 is the graph before training."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from srcg.tasks.training.model_directory import read_description

if TYPE_CHECKING:
    from torch import Tensor

GRAPHS = "graphs.parquet"
SCHEMA = pa.schema({"epoch": pa.int32(), "source": pa.int32(), "target": pa.int32(), "weight": pa.float32()})


def list_edges(epoch: int, A: "Tensor") -> "Tensor":
    """Return (edges, 4), with the columns in the order of `SCHEMA`."""
    cells = A.nonzero()
    edges = A.new_full((len(cells), 4), epoch)
    edges[:, 1:3], edges[:, 3] = cells, A[cells[:, 0], cells[:, 1]]
    return edges


def encode_graphs(edges: "Tensor") -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(list(edges.numpy().T), SCHEMA.names).cast(SCHEMA), sink)
    return sink.getvalue().to_pybytes()


def read_graphs(directory: Path) -> dict[int, np.ndarray]:
    """Return the adjacency matrix of each saved epoch. A[j, i] is the edge from node j to node i."""
    description = read_description(directory)
    nodes, last = description["nodes"], description["epochs"]
    epoch, source, target, weight = (column.to_numpy() for column in pq.ParquetFile(directory / GRAPHS).read().columns)
    first = 0 if description["settings"]["enable_sivf"] else last
    graphs = np.zeros((last + 1 - first, nodes, nodes), np.float32)
    graphs[epoch - first, source, target] = weight
    return dict(enumerate(graphs, first))
