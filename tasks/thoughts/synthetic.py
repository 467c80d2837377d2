"""Synthetic thought tokens from a known process, so that the best possible predictions are known too.

A token has a name, a valence and an SMD, and its embedding shows all three exactly. A record's labels are
drawn around expectations that are functions of its tokens, so no predictor can beat those expectations.
docs/input.md gives the formulas.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from srcg.core.files import write_atomically
from srcg.tasks.thoughts.settings import SyntheticThoughts

ACTIONS = ("consolidate", "recall", "reframe", "evaluate_alignment")
NAMES = (*ACTIONS, "reflect")
DECAY = 0.7
LABEL_NOISE = 0.1


@dataclass
class _Sequence:
    names: np.ndarray
    valence: np.ndarray
    smd: np.ndarray
    edges: list[list[dict[str, Any]]]
    expected: dict[str, Any]


def generate_thoughts(settings: SyntheticThoughts, out: Path) -> None:
    """Write JSON Lines, one record with a target on each."""
    feature_count = len(NAMES) + 2
    axes = np.linalg.qr(np.random.default_rng(settings.seed).normal(size=(settings.width, feature_count)))[0].T
    with write_atomically(out) as partial, partial.open("wb") as file:
        for index in range(settings.sequences):
            key, sequence, random = _draw_sequence(settings, index)
            target = _draw_target(sequence.expected, random)
            features = np.column_stack([np.eye(len(NAMES))[sequence.names], sequence.valence, sequence.smd - 1])
            # The noise is orthogonal to the feature axes, so the features stay exact.
            noise = random.normal(0, 0.05, (len(features), settings.width))
            embeds = ((5 * features - noise @ axes.T) @ axes + noise).round(5).tolist()
            tokens = [
                {"token_name": NAMES[name], "embed": embed, "metrics": {"valence": valence, "smd": smd}, "edges": edges}
                for name, embed, valence, smd, edges in zip(
                    sequence.names,
                    embeds,
                    sequence.valence.tolist(),
                    sequence.smd.tolist(),
                    sequence.edges,
                    strict=True,
                )
            ]
            file.write(msgspec.json.encode({"id": key, "tokens": tokens, "target": target}) + b"\n")


def best_possible(settings: SyntheticThoughts) -> dict[str, dict[str, Any]]:
    """Return, by record id, the expected valence and SMD, and the probabilities of quality 1 and of `ACTIONS`."""
    samples = (_draw_sequence(settings, index) for index in range(settings.sequences))
    return {key: sequence.expected for key, sequence, _ in samples}


def _draw_sequence(settings: SyntheticThoughts, index: int) -> tuple[str, _Sequence, np.random.Generator]:
    random = np.random.default_rng([settings.seed, 1, index])
    length = random.integers(settings.min_tokens, settings.max_tokens + 1)
    names = random.choice(len(NAMES), length, p=random.dirichlet(np.ones(len(NAMES))))
    valence, drift = np.tanh(random.normal(0, 0.5, (2, 1)) + random.normal(0, 1.2, (2, length))).round(4)
    process = _label_by_order if settings.signal == "order" else _label_by_edges
    return f"synthetic-{settings.seed}-{index}", process(names, valence, (1 + drift).round(4), random), random


def _label_by_order(names: np.ndarray, valence: np.ndarray, smd: np.ndarray, random: np.random.Generator) -> _Sequence:
    early = DECAY ** np.arange(len(names))
    early /= early.sum()
    recent = early[::-1]
    # Each action raises the probability of the next one in ACTIONS. `reflect` raises none.
    action_weights = np.roll(np.bincount(names, recent, len(NAMES))[: len(ACTIONS)], 1)
    expected = _compute_expectations(
        valence=recent @ valence,
        smd=recent @ smd,
        quality_logit=4 * recent @ valence - 2 * early @ valence - 3 * (smd.mean() - 1),
        action_logits=5 * action_weights,
    )
    return _Sequence(names, valence, smd, [[] for _ in names], expected)


def _label_by_edges(names: np.ndarray, valence: np.ndarray, smd: np.ndarray, random: np.random.Generator) -> _Sequence:
    """The first two tokens disagree, and all the others take one side. Only the types of their edges say which."""
    valence[:2] = random.permutation([-1.0, 1.0])
    supported = random.integers(2)
    sides = [{"to": to, "type": "supports" if to == supported else "contradicts", "weight": 1.0} for to in (0, 1)]
    side = valence[supported]
    expected = _compute_expectations(
        valence=0.6 * side,
        smd=1 - 0.4 * side,
        quality_logit=3 * side,
        action_logits=3 * np.eye(len(ACTIONS))[ACTIONS.index("consolidate" if side > 0 else "reframe")],
    )
    return _Sequence(names, valence, smd, [[], [], *[sides] * (len(names) - 2)], expected)


def _compute_expectations(
    valence: float, smd: float, quality_logit: float, action_logits: np.ndarray
) -> dict[str, Any]:
    odds = np.exp(action_logits)
    return {
        "valence": float(valence),
        "smd": float(smd),
        "quality": float(1 / (1 + np.exp(-quality_logit))),
        "next_action": (odds / odds.sum()).tolist(),
    }


def _draw_target(expected: dict[str, Any], random: np.random.Generator) -> dict[str, Any]:
    return {
        "valence": round(random.normal(expected["valence"], LABEL_NOISE), 4),
        "smd": round(random.normal(expected["smd"], LABEL_NOISE), 4),
        "quality": int(random.random() < expected["quality"]),
        "next_action": ACTIONS[random.choice(len(ACTIONS), p=expected["next_action"])],
    }
