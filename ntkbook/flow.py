"""Gradient flow, equation (5): the limit of descent as the step shrinks."""

from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from .inputs import Array, as_count, as_positive, check_memory
from .network import Network
from .training import Run, plan_run


def gradient_flow(
    net: Network,
    X: Any,
    y: Any,
    *,
    steps: int,
    lr: float | None = None,
    record: Any = 200,
    tolerance: float = 1e-8,
    max_evaluations: int = 200_000,
) -> Run:
    """Solve dW/dt = −∂L/∂W up to time `steps`·`lr` with SciPy's adaptive Runge–Kutta method.

    The arguments are those of `train`, and step k of the result is the flow at time k·`lr`, so
    the two runs compare entry by entry. `lr` only sets that clock. Snapshots are always kept.

    Raises:
        RuntimeError: After `max_evaluations` gradients. A flow that slides along a kink of the
            loss forces any ODE solver into steps as small as `tolerance`.

    >>> flow = gradient_flow(Network([[2.0]], [1.0]), [1.0], [1.0], steps=1, lr=1.0)
    >>> print(f"{flow.errors[-1]:.6f}")  # exp(−1)
    0.367879
    """
    X, y, lr, marks = plan_run(net, X, y, steps, lr, record)
    tolerance = as_positive(tolerance, "tolerance")
    budget = iter(range(as_count(max_evaluations, "max_evaluations")))
    check_memory(len(marks) * net.W.size + len(X) * net.m, "The flow", "Record fewer steps")

    def velocity(t: float, weights: Array) -> Array:
        if next(budget, None) is None:
            raise RuntimeError(
                f"The flow reached only t = {t:.4g} in {max_evaluations:,} evaluations; it may be "
                "sliding along a kink. Loosen tolerance, stop earlier, or train with a small lr."
            )
        return -Network(weights.reshape(net.W.shape), net.a).gradient(X, y).ravel()

    snapshots = net.W[None]
    if steps:
        times = marks * lr
        solution = solve_ivp(
            velocity, (0, times[-1]), net.W.ravel(), t_eval=times, rtol=tolerance, atol=tolerance
        )
        if not solution.success:
            raise RuntimeError(f"The ODE solver failed: {solution.message} Loosen tolerance.")
        snapshots = solution.y.T.reshape(-1, *net.W.shape)
    errors = np.array([np.linalg.norm(Network(W, net.a)(X) - y) for W in snapshots])
    return Run(Network(snapshots[-1], net.a), lr, marks, errors, snapshots)
