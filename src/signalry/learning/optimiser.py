"""A run's optimiser: Adam, with Muon (Jordan et al. 2024) for some matrices if asked."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_ADAMS_STEP = 0.2  # its usual root mean square, over the learning rate


class Optimiser:
    """Muon takes equal steps in all directions of a matrix, so weak signals are learned early.

    PyTorch's own Muon takes no convolutions, and works in bfloat16, which many CPUs only emulate.
    Its Adam is called as a function, since the class takes over a second to import a compiler.
    """

    def __init__(
        self,
        rates: Mapping[Tensor, float],
        decay: float = 0.0,
        matrices: Collection[Tensor] = (),
        muon_rate: float = 0.0,
    ) -> None:
        """`rates` has each weight's learning rate."""
        self._rates, self._decay = rates, decay
        self._matrices, self._muon_rate = set(matrices if muon_rate else ()), muon_rate
        self.state: dict[Tensor, dict[str, Tensor]] = {}

    def zero_grad(self) -> None:
        for weight in self._rates:
            weight.grad = None

    @torch.no_grad()
    def update(self, share: float = 1.0) -> None:
        """Moves the weights that have a gradient, at this share of their learning rates."""
        by_rate: dict[float, dict[Tensor, Tensor]] = defaultdict(dict)
        for weight, rate in self._rates.items():
            if weight.grad is None:
                continue
            if weight in self._matrices:
                self._muon(weight, weight.grad, share * rate * self._muon_rate)
            else:
                by_rate[share * rate][weight] = weight.grad
        for rate, gradients in by_rate.items():
            self._adam(list(gradients), list(gradients.values()), rate)

    def _muon(self, weight: Tensor, gradient: Tensor, rate: float) -> None:
        state = self._state_of(weight, "momentum")
        state["step"] += 1
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1))
        size = rate * _ADAMS_STEP * max(direction.shape) ** 0.5
        weight.sub_(direction.reshape_as(weight), alpha=size)

    def _adam(self, weights: list[Tensor], gradients: list[Tensor], rate: float) -> None:
        states = [self._state_of(weight, "exp_avg", "exp_avg_sq") for weight in weights]
        adam(
            weights,
            gradients,
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=self._decay,
            decoupled_weight_decay=True,
            amsgrad=False,
            maximize=False,
        )

    def _state_of(self, weight: Tensor, *averages: str) -> dict[str, Tensor]:
        if weight not in self.state:
            zeros = {name: torch.zeros_like(weight) for name in averages}
            self.state[weight] = {"step": torch.zeros((), device=weight.device)} | zeros
        return self.state[weight]


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        higher = gram.addmm(gram, gram, beta=cubic, alpha=quintic)
        matrix = matrix.addmm(higher, matrix, beta=linear)
    return matrix
