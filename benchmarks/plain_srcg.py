"""SRCG's `paper` and `stable` in ordinary fp32 autograd, with plasticity vectorised or in Python loops as published."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from srcg.models.graph.config import GraphConfig

INPUT_COUNT = 32


class PlainSRCG(nn.Module):
    A: Tensor
    knots: Tensor

    def __init__(self, A: Tensor, config: GraphConfig, uses_loops: bool = False) -> None:
        super().__init__()
        self.config, self.uses_loops, self.is_stable = config, uses_loops, config.preset == "stable"
        self.register_buffer("A", A.clone())
        self.register_buffer("knots", torch.linspace(0, 1, config.bins + 1).repeat(INPUT_COUNT, 1))
        width, self.baseline = config.node_dim, 0.0
        self.encoder = nn.Linear(INPUT_COUNT, (len(A) - INPUT_COUNT * self.is_stable) * width)
        if self.is_stable:
            self.own_curves = nn.Parameter(torch.randn(INPUT_COUNT, 1 + config.bins, width) * 0.05)
            self.shared_curve = nn.Parameter(torch.zeros(1 + config.bins, width))
            self.node_bias = nn.Parameter(torch.zeros(INPUT_COUNT, width))
        self.W_self = nn.Linear(width, width)
        self.head = nn.Sequential(nn.Linear(width, config.head_dim), nn.ReLU(), nn.Linear(config.head_dim, 1))
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-3)

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        initial, A = self.encoder(x).view(len(x), -1, self.config.node_dim), self.A
        if self.is_stable:
            filled = ((x[..., None] - self.knots[:, :-1]) / self.knots.diff()).clamp(0, 1) - 0.5
            basis = torch.cat([x[..., None], filled], 2)
            local = torch.einsum("bck,ckd->bcd", basis, self.own_curves + self.shared_curve) + self.node_bias
            initial, A = torch.cat([local, initial], 1), A * 0.5 / A.abs().sum(0).clamp_min(0.5)
        states = [initial]
        for _ in range(self.config.reasoning_steps):
            H = states[-1]
            drive = self.W_self(H) + A.T @ H
            states.append(0.5 * H + 0.5 * F.relu(drive + initial if self.is_stable else drive))
        return self.head(states[-1].mean(1)), states

    def train_step(self, x: Tensor, y: Tensor) -> None:
        prediction, states = self(x)
        loss = F.mse_loss(prediction, y)
        costs = 0.1 * self.A.abs().mean() + 0.05 * (states[-1] - states[-3]).norm(dim=2).mean()
        self.optimizer.zero_grad()
        (loss + costs).backward()
        if self.is_stable:
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        self.optimizer.step()
        with torch.no_grad():
            H, reward = states[-1].mean(0), 1 - min(loss.item(), 1) - costs.item()
            similarity = F.normalize(H) @ F.normalize(H).T
            (self._rewire_in_loops if self.uses_loops else self._rewire)(H, similarity, reward)

    def _rewire(self, H: Tensor, similarity: Tensor, reward: float) -> None:
        change = (reward - self.baseline) * similarity if self.is_stable else reward * H @ H.T
        self.baseline += 0.05 * (reward - self.baseline)
        updated = (self.A + 0.01 * change).clamp(-0.1, 0.1)
        self.A = torch.where((self.A if self.is_stable else self.A.T) != 0, updated * (updated.abs() >= 0.02), self.A)
        free_count = 10 if self.config.max_edges is None else self.config.max_edges - int(self.A.count_nonzero())
        candidates = ((self.A == 0) & (similarity > 0.8)).fill_diagonal_(False).nonzero()
        rows, columns = candidates[: min(10, max(0, free_count))].T
        self.A[rows, columns] = 0.05 * similarity[rows, columns]

    def _rewire_in_loops(self, H: Tensor, similarity: Tensor, reward: float) -> None:
        A, added_count = self.A, 0
        for i, j in A.nonzero().tolist():
            A[j, i] = (A[j, i] + 0.01 * reward * H[j].dot(H[i])).clamp(-0.1, 0.1)
            if A[j, i].abs() < 0.02:
                A[j, i] = 0
        for i in range(len(A)):
            for j in range(len(A)):
                if added_count < 10 and i != j and A[i, j].abs() < 1e-6 and similarity[i, j] > 0.8:
                    A[i, j] = 0.05 * similarity[i, j]
                    added_count += 1
