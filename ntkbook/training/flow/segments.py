"""The loop that chains the flow's segments, from one event to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._support.arrays import EPS, Array, Mask
from .faces import Kinks
from .guards import first_zero
from .neurons import Neuron, overshoot, settle
from .state import Segment, State

# A guard fires once it is this far below zero, as a share of the terms that make it up. Less, and
# round-off would fire it. The state after an event is then no tie, and needs no look ahead.
_NOISE = 32 * EPS
# The search for an event covers a window of time, cut at these shares of its length.
_WINDOW = np.append(0, 2.0 ** np.arange(-11, 1))
_SAFE_TIME = 1e9  # in units of 1/λ₁; such a mode would by then have moved the weights by 1e-4
_GROWTH = 1e7  # neurons that cancel to this degree leave the error about five digits
_LAST = 50  # after this many time constants a mode is spent: exp(−50) is far below round-off
_NEVER = np.inf, 0, None


class Stuck(ArithmeticError):
    """The flow cannot be followed further; the message says why."""


class Leg(NamedTuple):
    """One segment of a flow, with its place in the whole. The last one lasts for ever."""

    start: float
    duration: float
    segment: Segment
    neurons: tuple[Neuron, ...]
    forks: int  # how often the flow could have gone another way before it


def follow(kinks: Kinks, c: Array, y: Array, W: Array, tolerance: float) -> Iterator[Leg]:
    """Yield the legs of the flow from the m × d weights W, or raise `Stuck`."""
    X, Z = kinks.X, W @ kinks.X.T
    pattern, forks = _first_pattern(kinks, c, y, Z)
    state = State(kinks, c, y, [Neuron(kinks.free, on) for on in pattern])
    start, window, v = 0.0, 0.0, c @ np.maximum(Z, 0) - y
    waiting: list[int] = []  # twins leave a kink together, so theirs need no search
    sizes, largest_target = np.zeros(len(W)), np.abs(y).max()
    largest_output = _GROWTH * (largest_target + np.abs(c) @ np.abs(W) @ kinks.units)
    while True:
        # Round-off stays with a neuron that shrinks, so its size is the largest that it has had.
        sizes = np.maximum(sizes, np.abs(W) @ kinks.units)
        blur = _NOISE * sizes[:, None] * kinks.lengths
        noise = _NOISE * (largest_target + np.abs(c) @ sizes * kinks.lengths)
        if waiting:
            segment, duration, r, row = Segment.instant(W, v), 0.0, waiting.pop(), None
        else:
            segment = state.segment(W, Z)
            duration, r, row = _next_event(state, segment, Z, blur, noise, window)
            window, waiting = max(16 * duration, window / 2), state.twins(r) if row is None else []
        leg = Leg(start, duration, segment, tuple(state.neurons), forks)
        safe = _SAFE_TIME / segment.rates[0] if len(segment.rates) else np.inf
        W, v = segment.after(duration)
        if duration > safe and (reason := _spoilt(state, segment, W, largest_output)):
            yield leg._replace(duration=safe)
            raise Stuck(reason)
        yield leg
        if duration == np.inf:
            return

        start += duration
        Z = W @ X.T
        neuron = state.neurons[r] if row is None else state.neurons[r].reach(kinks, row)
        W[r] = neuron.face.nearest(W[r], Z[r])
        near = (np.abs(X @ W[r]) < blur[r]) | neuron.face.tight
        settled, forked = settle(kinks, neuron, near, c[r] * v, abs(c[r]) * noise)
        if settled is None:
            raise Stuck(f"Neuron {r} reached a point where too many kinks meet to find its way on.")
        W[r] = settled.face.nearest(W[r], X @ W[r])
        settled, W[r] = overshoot(kinks, settled, W[r], tolerance * sizes[r])
        Z[r], forks = X @ W[r], forks + forked
        state.set(r, settled)


def _first_pattern(kinks: Kinks, c: Array, y: Array, Z: Array) -> tuple[Mask, int]:
    """Return the pattern just after the start, and how many neurons start on a ridge.

    A pair that starts on its kink goes to the side on which the first step of descent puts it.
    """
    on_kink, pulls = (Z == 0) & (kinks.lengths > 0), np.outer(c, c @ np.maximum(Z, 0) - y)
    rising = (pulls * (Z > 0)) @ kinks.X @ kinks.X.T < 0
    return (Z > 0) | (on_kink & rising), int((on_kink & (pulls < 0)).any(axis=1).sum())


def _spoilt(state: State, segment: Segment, W: Array, largest_output: float) -> str | None:
    """Return why round-off would decide a long segment that ends at W, if it would."""
    if state.rank_without_units() > len(segment.rates):
        return (
            "The slowest mode is lost in the round-off of the fastest. Scale the columns of X "
            "alike, and drop any row that is far larger or smaller than the rest."
        )
    if np.abs(state.c) @ np.abs(W) @ state.kinks.units > largest_output:
        return (
            "The weights grow so large that round-off would decide the flow. Some rows or columns "
            "of X are probably almost parallel, and equal but for rounding: make them equal."
        )
    return None


def _next_event(
    state: State, segment: Segment, Z: Array, blur: Array, noise: Array, window: float
) -> tuple[float, int, int | None]:
    """Return when the next event comes, its neuron, and the row whose kink it reaches, if any.

    One guard for each pair is its distance from the kink. One for each edge of a neuron's face is
    the loss's slope along it. Time is counted in units of the fastest mode's, so nothing overflows.
    """
    if not len(segment.rates):
        return _NEVER
    X, unit = state.kinks.X, float(segment.rates[0])
    rates = segment.rates / unit
    margins = np.maximum(Z * state.sides, 0) + blur
    gains = np.concatenate(state.gains)
    # Twice the noise that `settle` allows, so that it agrees that the neuron must leave.
    slopes = np.maximum(gains @ segment.v, 0) + 2 * (np.abs(gains) @ noise)
    slope_terms = -gains @ segment.modes.T
    travel, sizes = np.abs(segment.moves), np.abs(X).T

    last = _LAST / float(rates[-1])
    begin, end = 0.0, min(max(window * unit, 1), last)
    while begin < last:
        # Only a pair within its neuron's travel of the kink can reach it in this window.
        reach = travel @ -np.expm1(-rates * end) @ sizes
        r, i = np.nonzero(reach * np.abs(state.sides) > margins)
        margin_terms = (X[i, None] @ segment.moves[r])[:, 0] * state.sides[r, i, None]
        found = first_zero(
            np.concatenate([margins[r, i], slopes]),
            np.concatenate([margin_terms, slope_terms]),
            rates,
            begin + (end - begin) * _WINDOW,
        )
        if found is not None:
            time, guard = found
            if guard < len(r):
                return time / unit, int(r[guard]), int(i[guard])
            ends = np.cumsum([len(gain) for gain in state.gains])
            return time / unit, int(np.searchsorted(ends, guard - len(r), "right")), None
        begin, end = end, min(64 * end, last)
    return _NEVER
