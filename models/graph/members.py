"""Several networks of one shape as one network with a leading member axis, and the optimiser that trains them."""

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from srcg.models.optimization import AdamW, ParameterGroup


class OptimizerOptions(NamedTuple):
    learning_rate: float
    weight_decay: float = 0.0


class MemberStack[Module: nn.Module]:
    """`module` is a copy of `members[0]` whose parameters are views of `parameters` (M, P), a row for each member."""

    def __init__(self, members: Sequence[Module], device: torch.device) -> None:
        self.parameters = torch.stack([nn.utils.parameters_to_vector(m.parameters()).detach() for m in members])
        self.parameters = self.parameters.to(device)
        self.module = copy.deepcopy(members[0]).to(device)
        shapes = {name: parameter.shape for name, parameter in members[0].named_parameters()}
        views = self.parameters.split([shape.numel() for shape in shapes.values()], 1)
        for (name, shape), view in zip(shapes.items(), views, strict=True):
            self._replace_tensor(name, nn.Parameter(view.view(len(members), *shape)))
        for name in members[0].state_dict().keys() - shapes.keys():
            self._replace_tensor(name, torch.stack([member.get_buffer(name) for member in members]).to(device))

    def _replace_tensor(self, name: str, tensor: Tensor) -> None:
        path, _, attribute = name.rpartition(".")
        setattr(self.module.get_submodule(path), attribute, tensor)


class MemberOptimizer:
    """AdamW in which each member has its own learning rate, weight decay and gradient norm."""

    def __init__(self, stack: MemberStack[Any], options: Sequence[OptimizerOptions], clip: float | None = None) -> None:
        self._leaves, self._clip = list(stack.module.parameters()), clip
        self._gradients = torch.zeros_like(stack.parameters)
        self._slices = [rows for rows, _ in group_adjacent(options)]
        rates = [options[rows.start].learning_rate for rows in self._slices]
        self._peak_rates = torch.tensor(rates, device=stack.parameters.device)
        self._rates = self._peak_rates.clone()
        groups = []
        for rows, rate in zip(self._slices, self._rates, strict=True):
            parameters = stack.parameters[rows]
            parameters.grad = self._gradients[rows]
            groups.append(ParameterGroup([parameters], rate, options[rows.start].weight_decay))
        self._adamw = AdamW(*groups)

    def scale_learning_rates(self, factor: float) -> None:
        torch.mul(self._peak_rates, factor, out=self._rates)

    def reset(self) -> None:
        self._adamw.reset()

    def descend(self, losses: Tensor) -> None:
        """Take one step on `losses` (M,), each of which depends on its own member's parameters alone."""
        gradients = torch.autograd.grad(losses.sum(), self._leaves)
        torch.cat([gradient.flatten(1) for gradient in gradients], 1, out=self._gradients)
        if self._clip is not None:
            norms = torch.linalg.vector_norm(self._gradients, dim=1, keepdim=True)
            self._gradients.mul_(self._clip / norms.clamp_min(self._clip))
        self._adamw.step()

    def view_member_states(self) -> Iterator[list[Tensor]]:
        """Yield views of each member's first moments, second moments and step count."""
        for [(means, squares, step_count)] in self._adamw.state:
            yield from ([mean, square, step_count] for mean, square in zip(means, squares, strict=True))


def group_adjacent[Key](keys: Sequence[Key]) -> Iterator[tuple[slice, Key]]:
    """Yield the slice and the key of each run of equal `keys`."""
    for key, run in groupby(range(len(keys)), keys.__getitem__):
        indices = list(run)
        yield slice(indices[0], indices[-1] + 1), key


class ReplayedFunction[Result]:
    """On CUDA, replays `function` as one CUDA graph for each shape of its tensors and value of its `options`.

    `function` must update its state in place, and a replay overwrites the tensors that the last one returned.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._warmed_up: set[Hashable] = set()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Result]] = {}

    def __call__(self, *tensors: Tensor, **options: Hashable) -> Result:
        if not tensors[0].is_cuda:
            return self._function(*tensors, **options)
        key = (*(tensor.shape for tensor in tensors), *options.items())
        if key not in self._warmed_up:  # the first call creates library handles and lazily allocated state
            self._warmed_up.add(key)
            return self._function(*(tensor.contiguous() for tensor in tensors), **options)
        if key not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.new_empty(tensor.shape) for tensor in tensors]
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._graphs[key] = graph, inputs, self._function(*inputs, **options)
        graph, inputs, result = self._graphs[key]
        for static_input, tensor in zip(inputs, tensors, strict=True):
            static_input.copy_(tensor)
        graph.replay()
        return result
