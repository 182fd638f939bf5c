"""Full-batch gradient descent, equation (4), and the record of a run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Context
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .inputs import Array, as_count, as_data, as_inputs, as_positive, as_vector, check_memory
from .network import Network, check_network
from .sweeps import inside_sweep, progress_bar

_BLOW_UP = 1000  # a run has diverged once ‖v_k‖ exceeds this many times ‖v_0‖ + ‖y‖


class DivergenceError(ArithmeticError):
    """The step was too large and the error blew up."""


@dataclass(frozen=True, eq=False)
class Run:
    """What `train` and `gradient_flow` return.

    Attributes:
        network: The trained network.
        lr: The step size η. Step k stands for time kη.
        steps: The recorded steps, in increasing order.
        errors: The norm ‖v_k‖ = ‖f(X) − y‖ at each recorded step.
        snapshots: The weights at each recorded step, steps × d × m, if they were asked for.
    """

    network: Network
    lr: float
    steps: NDArray[np.int64] = field(repr=False)
    errors: Array = field(repr=False)
    snapshots: Array | None = field(default=None, repr=False)

    @property
    def networks(self) -> list[Network]:
        """The network at each recorded step."""
        return [Network(W, self.network.a) for W in self._weights()]

    def at(self, step: int) -> Network:
        """Return the network at a recorded step."""
        index = int(np.abs(self.steps - step).argmin())
        if self.steps[index] != step:
            raise ValueError(f"Step {step} was not recorded; the nearest is {self.steps[index]}.")
        return Network(self._weights()[index], self.network.a)

    def _weights(self) -> Array:
        if self.snapshots is None:
            raise ValueError("This run kept no weights. Train with snapshots=True.")
        return self.snapshots


def train(
    net: Network,
    X: Any,
    y: Any,
    *,
    steps: int,
    lr: float | None = None,
    record: Any = 200,
    snapshots: bool = False,
) -> Run:
    """Run exact gradient descent (4) on the summed loss (2), in float64, with σ′(0) = 0.

    Args:
        net: The starting network. Only `W` is trained.
        X: The n × d inputs.
        y: The n targets.
        steps: How many steps to take. Memory does not depend on it.
        lr: The step size η; by default `stable_lr(net, X)`.
        record: The steps at which to record the error, or a number of equal intervals.
            The first and the last step are always recorded.
        snapshots: Whether to keep the weights at the recorded steps too.

    Raises:
        DivergenceError: If the error grows a thousandfold. The message names a stable step.

    >>> run = train(Network([[2.0]], [1.0]), [1.0], [1.0], steps=3, lr=0.5)
    >>> run.errors
    array([1.   , 0.5  , 0.25 , 0.125])
    """
    from ._descent import Descent  # loads Numba

    X, y, lr, marks = plan_run(net, X, y, steps, lr, record)
    check_memory(len(marks) * (2 + snapshots * net.W.size), "The record", "Record fewer steps")
    errors = np.empty(len(marks))
    kept = np.empty((len(marks), *net.W.shape)) if snapshots else None

    with ThreadPoolExecutor() as pool, progress_bar(total=marks[-1], unit="step") as bar:
        descent = Descent(net, X, y, lr, None if inside_sweep.get() else pool)
        limit = _squared_limit(descent.advance(0, np.inf)[0], y)
        for index, (mark, until) in enumerate(pairwise(marks.tolist())):
            if kept is not None:
                kept[index] = descent.weights()
            for step in range(mark, until, descent.stride):
                count = min(descent.stride, until - step)
                squared, taken = descent.advance(count, limit)
                if taken < count:
                    raise _diverged(net, X, lr, step + taken)
                if step == mark:
                    errors[index] = squared
                bar.update(count)
        errors[-1], W = descent.advance(0, np.inf)[0], descent.weights()

    if not (errors[-1] <= limit and np.isfinite(W).all()):
        raise _diverged(net, X, lr, marks[-1])
    if kept is not None:
        kept[-1] = W
    return Run(Network(W, net.a), lr, marks, np.sqrt(errors), kept)


def stable_lr(net: Network, X: Any) -> float:
    """Return a step η with η·λ_max(H) ≤ 1 for every activation pattern.

    The kernel is largest when all neurons are active, where it is mean(a²)·XXᵀ.

    >>> stable_lr(Network([[1.0]], [1.0]), [[2.0]])
    0.25
    """
    check_network(net)
    X = as_inputs(X, d=net.d)
    gram = X.T @ X if len(X) >= net.d else X @ X.T
    largest = np.linalg.eigvalsh(gram)[-1] * np.mean(net.a**2)
    return float(1 / largest) if largest > 0 else 1.0


def plan_run(
    net: Network, X: Any, y: Any, steps: int, lr: float | None, record: Any
) -> tuple[Array, Array, float, NDArray[np.int64]]:
    """Check a run's arguments; return the data, the step size and the steps to record."""
    check_network(net)
    X, y = as_data(X, y, d=net.d)
    steps = as_count(steps, "steps", minimum=0)
    lr = stable_lr(net, X) if lr is None else as_positive(lr, "lr")
    if np.ndim(record) == 0:
        intervals = min(steps, as_count(record, "record"))
        check_memory(3 * intervals, "The record", "Record fewer steps")
        marks = np.linspace(0, steps, intervals + 1).round()
    else:
        marks = as_vector(record, "record")
        if (wrong := marks[(marks < 0) | (marks > steps) | (marks % 1 != 0)]).size:
            raise ValueError(f"record must hold whole steps from 0 to {steps}, not {wrong[0]:g}.")
    return X, y, lr, np.union1d(marks, [0, steps]).astype(np.int64)


def _squared_limit(squared_error: float, y: Array) -> float:
    if not np.isfinite(squared_error):
        raise ValueError("The loss overflows float64 before the first step. Rescale X and y.")
    return float(_BLOW_UP * (np.sqrt(squared_error) + np.linalg.norm(y))) ** 2


def _diverged(net: Network, X: Array, lr: float, step: int) -> DivergenceError:
    safe = float(Context(prec=2, rounding=ROUND_DOWN).create_decimal(stable_lr(net, X)))
    return DivergenceError(
        f"Training diverged at step {step}: lr={lr:g} is too large for the summed loss on these "
        f"{len(X)} rows. Use lr={safe:g} or less, or leave lr out."
    )
