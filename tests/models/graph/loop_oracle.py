"""SRCG one node and one edge at a time, straight from the equations."""

import torch


def propagate_messages(H, W, bias, A, config):
    """Return every state of one sample, from H (N, d)."""
    nodes, states = len(H), [H]
    for _ in range(config.reasoning_steps):
        H, next_states = states[-1], []
        for i in range(nodes):
            message = sum(A[j, i] * H[j] for j in range(nodes))
            total = sum(abs(A[j, i]) for j in range(nodes))
            if config.max_incoming is not None and total > config.max_incoming:
                message = message * config.max_incoming / total
            proposal = torch.relu(H[i] @ W + bias + message + (states[0][i] if config.reinject else 0))
            next_states.append((1 - config.alpha_damping) * H[i] + config.alpha_damping * proposal)
        states.append(torch.stack(next_states))
    return states


def compute_reward(loss, A, runs, preset):
    """`runs` holds each sample's states."""
    energy = sum(abs(weight) for row in A for weight in row) / len(A) ** 2
    if preset == "written":
        return 1 - loss - 0.1 * energy - 0.05 * sum((run[-1] - run[-2]).norm() for run in runs) / len(runs)
    distances = [(run[-1][i] - run[-3][i]).norm() for run in runs for i in range(len(A))]
    return 1 - min(loss, 1) - 0.1 * energy - 0.05 * sum(distances) / len(distances)


def update_edges(A, H, reward, preset):
    A, nodes = A.clone(), range(len(A))
    edges = [(i, j) for i in nodes for j in nodes if abs(A[i, j]) >= 1e-6]
    for i, j in edges:
        cell = (j, i) if preset == "paper" else (i, j)
        weight = min(0.1, max(-0.1, A[cell] + 0.01 * reward * H[i].dot(H[j])))
        A[cell] = 0 if abs(weight) < 0.02 else weight
    added = 0
    for i in nodes:
        for j in nodes:
            similarity = H[i].dot(H[j]) / (H[i].norm() * H[j].norm())
            if i != j and abs(A[i, j]) < 1e-6 and similarity > 0.8 and added < 10:
                A[i, j] = 0.05 * similarity
                added += 1
    return A
