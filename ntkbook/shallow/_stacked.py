"""The inner loop of `shallow.train`: all the restarts as one array.

It uses only what NumPy and torch spell alike, so one loop serves the CPU and torch's devices.
"""

from types import ModuleType
from typing import Any

import numpy as np

from .._support.arrays import Array, row_blocks
from .._support.extras import needs_extra
from .._support.progress import progress_bar
from .._support.validation import to_numpy
from ._problem import End, Problem, avoidable_loss

Tensor = Any  # a NumPy array on the CPU, and a torch tensor on another device

_CHECK_EVERY = 20  # steps between looks for finished runs, each of which costs about one step
_CACHE_BYTES = 2**18  # on a CPU, pre-activations are computed in blocks that fit the level-2 cache
_FIT_MARGIN = 2  # a run stops this far below the tolerance, so that float64 agrees that it fits
_REST_MARGIN = 1e4  # the certified gap can exceed the first-order change by the data's conditioning
_CANCELLED = 1e-6  # the terms of a vanished gradient cancel this well; chance alone gives 1/√n
_ROUND_OFF = 16  # in machine epsilons: a gradient that cancels this well is noise
_OPPOSED = -0.9  # the cosine below which a gradient undoes the one before


class _Stack:
    """The runs that are still going. `W` is restarts × m × d, and `slope` is ∇ / `factor`."""

    def __init__(
        self, starts: Array, outside: Array, problem: Problem, dtype: str, device: str
    ) -> None:
        self.xp = xp = _library(device, dtype)

        def place(values: Array) -> Tensor:
            return xp.asarray(np.array(values, dtype, order="C"), device=device)

        (restarts, _, m), n = starts.shape, len(problem.y)
        self.W, self.outside = place(starts.swapaxes(1, 2)), place(outside)
        self.X, self._transposed, self.y = place(problem.X), place(problem.X.T), place(problem.y)
        self._zeros, self._ones = place(np.zeros(n)), place(np.ones(m))
        self.problem, self.runs = problem, np.arange(restarts)
        self.factor = (4 if problem.square else 2) / (n * m)
        self.penalty = problem.decay / m
        self.slope = self.previous = xp.zeros_like(self.W)
        self._noise = _ROUND_OFF * float(np.finfo(dtype).eps)
        fitting = _CACHE_BYTES // (m * n * np.dtype(dtype).itemsize)
        self._block = min(restarts, max(1, fitting)) if xp is np else restarts
        self._scratch = place(np.zeros((self._block * m, n)))  # fresh memory costs more than Z

    def evaluate(self) -> Tensor:
        """Return the losses, and set the outputs and the slope."""
        xp, (n, d) = self.xp, self.X.shape
        outputs, self.slope = [], xp.empty_like(self.W)
        for block in row_blocks(len(self.W), self._block):
            output, gates = self._forward(self.W[block])
            outputs.append(output)
            errors = output - self.y
            if gates.shape[1] > 2 * d:  # the errors multiply whichever factor is much the smaller
                weighted = errors[:, None, :] * self._transposed
                xp.matmul(gates, weighted.swapaxes(1, 2), out=self.slope[block])
            else:
                gates *= errors[:, None, :]
                xp.matmul(gates.reshape(-1, n), self.X, out=self.slope[block].reshape(-1, d))
        self.outputs = xp.concatenate(outputs)
        residual = self.outputs - self.y
        loss = xp.linalg.vecdot(residual, residual) / n
        if self.penalty:
            loss += self._decay()
            self.slope += 2 * self.penalty / self.factor * self.W
        return loss

    def step(self, lr: float) -> None:
        self.previous = self.slope
        self.W -= lr * self.factor * self.slope
        if self.penalty:
            shrink = 1 - 2 * lr * self.penalty
            self.outside *= shrink * shrink

    def keep(self, going: Tensor) -> None:
        self.W, self.outside, self.slope = self.W[going], self.outside[going], self.slope[going]
        self.runs = self.runs[_fetch(going)]

    def fitted(self) -> Tensor:
        """Mark the runs that leave only the loss of the negative targets."""
        excess = avoidable_loss(self.outputs, self.y) + (self._decay() if self.penalty else 0)
        return excess <= self.problem.enough / _FIT_MARGIN

    def at_rest(self, last: bool) -> Tensor:
        """Mark the runs with no gradient left. At the last step, round-off counts as none."""
        # ‖∇‖·‖W‖ is the first-order change of the loss when W changes by its own size.
        decaying = 2 * self.penalty * self.outside
        change = self.factor * _norm(self.slope) * _norm(self.W) + decaying
        negligible = self.problem.enough / _REST_MARGIN
        flat = change <= negligible
        # That is also small for a tiny neuron that is about to grow, or a feature in tiny units.
        suspects = decaying <= negligible if last else flat
        resting = self.xp.zeros_like(flat)
        if suspects.any():
            share = self._uncancelled(self.W[suspects], self.slope[suspects])
            resting[suspects] = (flat[suspects] & (share <= _CANCELLED)) | (share <= self._noise)
        return resting

    def reversed(self) -> Tensor:
        """Mark the runs whose last two gradients point opposite ways."""
        overlap = (self.slope * self.previous).sum((1, 2))
        return overlap < _OPPOSED * _norm(self.slope) * _norm(self.previous)

    def _decay(self) -> Tensor:
        return self.penalty * ((self.W * self.W).sum((1, 2)) + self.outside)

    def _uncancelled(self, W: Tensor, slope: Tensor) -> Tensor:
        """Return each run's largest ratio of a slope's entry to the summed sizes of its terms.

        The ratio does not depend on the size of a neuron or the units of a feature.
        """
        xp = self.xp
        sizes, inputs = xp.empty_like(W), abs(self.X)
        for block in row_blocks(len(W), self._block):
            output, gates = self._forward(W[block])
            # Residuals that all vanish do not cancel, so each counts as at least a target's size.
            reach = abs(output - self.y) + self.problem.scale**0.5
            sizes[block] = (abs(gates) * reach[:, None, :]) @ inputs
        return xp.amax(xp.where(sizes == 0, 0, abs(slope) / sizes), (1, 2))

    def _forward(self, W: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs and g(w_r·x_i), where g(z) is z, or 1{z > 0} for ReLU."""
        xp, (restarts, m, d) = self.xp, W.shape
        Z = xp.matmul(W.reshape(-1, d), self._transposed, out=self._scratch[: restarts * m])
        Z = Z.reshape(restarts, m, -1)
        if self.problem.square:
            return xp.einsum("ari,ari->ai", Z, Z) / m, Z
        outputs = self._ones @ xp.maximum(Z, self._zeros, out=Z) / m
        return outputs, xp.greater(Z, 0, out=Z)


@np.errstate(all="ignore")  # a run that overflows is an outcome, not a fault
def descend(
    starts: Array, outside: Array, problem: Problem, steps: int, lr: float, dtype: str, device: str
) -> End:
    """Train restarts × d × m weights. `outside` is the squared norm of weights that only decay."""
    stack, restarts = _Stack(starts, outside, problem, dtype, device), len(starts)
    end = End(
        weights=np.empty_like(starts),
        losses=np.empty((steps + 1, restarts)),
        steps=np.empty(restarts, np.int64),
        at_rest=np.empty(restarts, bool),
        reversed=np.empty(restarts, bool),
    )
    recent: list[Tensor] = []  # losses stay on the device between looks
    for step in progress_bar(range(steps + 1), unit="step"):
        recent.append(stack.evaluate())
        if step % _CHECK_EVERY == 0 or step == steps:
            since = slice(step + 1 - len(recent), step + 1)
            end.losses[since, stack.runs] = _fetch(stack.xp.stack(recent))
            _retire(stack, recent[-1], end, step, last=step == steps)
            recent = []
            if not len(stack.runs):
                break
        stack.step(lr)
    end.losses[np.logical_or.accumulate(~np.isfinite(end.losses))] = np.inf
    return end


def _retire(stack: _Stack, loss: Tensor, end: End, step: int, last: bool) -> None:
    """Move the runs that are over from the stack to `end`."""
    resting = stack.at_rest(last)
    over = resting | ~stack.xp.isfinite(loss) | stack.fitted() | last
    if over.any():
        runs = stack.runs[_fetch(over)]
        end.weights[runs] = _fetch(stack.W[over]).swapaxes(1, 2)
        end.at_rest[runs] = _fetch(resting[over])
        end.reversed[runs] = _fetch(stack.reversed()[over])
        end.steps[runs], end.losses[step:, runs] = step, end.losses[step, runs]
        stack.keep(~over)


def _library(device: str, dtype: str) -> ModuleType:
    """Return NumPy for the CPU, and torch for any other device that it can use."""
    if device == "cpu":
        return np
    with needs_extra("torch"):
        import torch
    try:
        torch.zeros(1, dtype=getattr(torch, dtype), device=device).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"torch cannot compute in {dtype} on device={device!r} here ({error}). Use 'cpu'."
        ) from error
    return torch


def _fetch(values: Tensor) -> Tensor:
    return to_numpy(values, "The runs")


def _norm(stack: Tensor) -> Tensor:
    return (stack * stack).sum((1, 2)) ** 0.5
