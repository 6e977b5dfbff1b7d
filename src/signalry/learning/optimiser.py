"""A run's optimiser: Adam, with Muon (Jordan et al. 2024) for some matrices if asked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_ADAMS_STEP = 0.2  # its usual root mean square, over the learning rate


class Optimiser(torch.optim.Adam):
    """Muon takes equal steps in all directions of a matrix, so weak signals are learned early.

    PyTorch's own Muon takes no convolutions, and works in bfloat16, which many CPUs only emulate.
    """

    def __init__(
        self,
        weights: Sequence[Tensor],
        decay: float,
        matrices: Sequence[Tensor],
        muon_rate: float,
        factors: Mapping[Tensor, float] | None = None,
    ) -> None:
        """`factors` multiplies the learning rate of the weights that it has."""
        self._factors = defaultdict(lambda: 1.0, factors or {})
        # Only neighbours are grouped, because checkpoints number the weights in this order.
        groups = [{"params": list(own)} for _, own in groupby(weights, self._factors.__getitem__)]
        super().__init__(groups, weight_decay=decay, decoupled_weight_decay=True, fused=True)
        self._matrices, self._muon_rate = matrices if muon_rate else [], muon_rate

    @torch.no_grad()
    def update(self, learning_rate: float) -> None:
        for weight in self._matrices:
            if weight.grad is None:
                continue
            if not (state := self.state[weight]):
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["step"] += 1
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            size = learning_rate * self._muon_rate * _ADAMS_STEP * max(direction.shape) ** 0.5
            weight.sub_(direction.reshape_as(weight), alpha=size * self._factors[weight])
            weight.grad = None  # so that Adam leaves it alone
        for group in self.param_groups:
            group["lr"] = learning_rate * self._factors[group["params"][0]]
        self.step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
