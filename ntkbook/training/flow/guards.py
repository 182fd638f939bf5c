"""The first zero of guards g(t) = start + Σ_j G_j (1 − exp(−rate_j t)), with none stepped over."""

import math

import numpy as np

from ..._support.arrays import Array

_MOST_STEPS = 10_000  # Newton's method takes about five; only a guard that is all round-off, more


def first_zero(start: Array, G: Array, rates: Array, times: Array) -> tuple[float, int] | None:
    """Return the earliest time within `times` at which a guard is zero, and that guard, or None.

    The guards are positive at `times[0]`. Between two times a concave term lies above its chord,
    and a convex one below by at most min(1, rate·Δt/8) of its change. That clears most guards on
    most intervals at once; the rest are followed one by one.
    """
    exponents = rates[:, None] * times
    done = -np.expm1(-exponents)
    values = G @ done
    sag = (done[:, 1:] - done[:, :-1]) * np.minimum((exponents[:, 1:] - exponents[:, :-1]) / 8, 1)
    lowest = np.minimum(values[:, 1:], values[:, :-1]) + np.minimum(G, 0) @ sag
    intervals, guards = (lowest.T <= -start).nonzero()

    ends, found = times.tolist(), None
    for interval, guard in zip(intervals.tolist(), guards.tolist(), strict=True):
        begin, end = ends[interval], ends[interval + 1]
        if found is not None:
            if begin >= found[0]:
                break
            end = found[0]
        time = _follow(float(start[guard]), G[guard], rates, begin, end)
        if time <= end:
            found = time, guard
    return found


def _follow(start: float, G: Array, rates: Array, time: float, end: float) -> float:
    """Return one guard's first zero after `time`, or any time past `end` if none comes by then.

    Each step goes to the zero of a polynomial that lies below the guard from here on. Near a
    simple zero that is Newton's method, from the left.
    """
    decay = -rates
    first = G * rates
    second = first * decay
    # Every term's derivatives shrink with time, so their present sizes bound them from now on.
    terms = np.array([first, second, np.minimum(second, 0), np.minimum(first, 0) * rates**2])
    for _ in range(_MOST_STEPS):
        exponents = decay * time
        value = start - float(G.dot(np.expm1(exponents)))
        if value <= 0:
            break
        slope, curvature, least_curvature, least_third = terms.dot(np.exp(exponents)).tolist()
        root = math.sqrt(slope * slope - 2 * least_curvature * value)
        if slope < 0:
            step = 2 * value / (root - slope)
        else:
            step = (root + slope) / -least_curvature if least_curvature else math.inf
        if curvature > 0:  # a guard that has just left zero: it stays above its tangent for a while
            convex_for = 3 * curvature / -least_third if least_third else math.inf
            step = max(step, min(convex_for, value / -slope if slope < 0 else math.inf))
        if step <= 4e-16 * time:  # two units in the last place
            break
        time += step
        if time > end:
            break
    return time
