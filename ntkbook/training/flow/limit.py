"""Where training ends: the gradient flow at t = ∞, and the way there."""

import numbers
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._support.arrays import Array, Mask
from ..._support.memory import check_memory
from ..._support.validation import as_count, as_data
from ...network import Network, check_network, outputs_of
from .minimum import is_local_minimum
from .neurons import Neuron
from .problem import MAX_EVENTS, OVERSHOOT, Problem
from .segments import Stuck
from .state import State


class Event(NamedTuple):
    """One neuron changes its state.

    Attributes:
        time: When.
        neuron: Which.
        on: The rows for which it becomes active.
        off: Those for which it becomes silent.
        sliding: Those on whose kinks it starts to slide.
    """

    time: float
    neuron: int
    on: list[int]
    off: list[int]
    sliding: list[int]


@dataclass(frozen=True, eq=False)
class Moment:
    """The flow at one time.

    Attributes:
        network: Its weights.
        error: The norm ‖f(X) − y‖.
        floor: The error that it is heading for, and reaches if no other event comes.
        eigenvalues: The n eigenvalues of the restricted kernel, largest first.
        sliding: n × m, true where a neuron slides on a row's kink.
    """

    network: Network
    error: float
    floor: float
    eigenvalues: Array = field(repr=False)
    sliding: Mask = field(repr=False)


class _Checkpoint(NamedTuple):
    time: float
    W: Array
    neurons: tuple[Neuron, ...]


@dataclass(frozen=True, eq=False)
class FlowLimit:
    """The answer of `flow_limit`.

    Attributes:
        finished: Whether the flow was followed to t = ∞. If not, the other attributes describe
            the point where the solver stopped, which is not the end.
        reason: Why it stopped early, or None.
        network: The network at the end.
        error: Its error ‖f(X) − y‖, the *limit*.
        local_minimum: True only if a separate test of `network` verified it. The test declines
            whenever round-off could decide it, as with rows that are parallel only up to
            rounding, and where too many kinks meet. The neighbourhood in which it is a minimum
            can be as small as a dead neuron's 10⁻⁸ past its kink.
        events: How many events there were.
        time: When the last one came; divide by η for steps of descent. If not `finished`, how
            far the flow was followed.
        forks: How often a neuron was where the flow may have more than one way on, such as the
            origin, or a ridge at the start. With 0, no rule for forks was used.
        sliding: n × m, true where a neuron ends on a row's kink.
    """

    finished: bool
    reason: str | None
    network: Network
    error: float
    local_minimum: bool
    events: int
    time: float
    forks: int
    sliding: Mask = field(repr=False)
    _problem: Problem = field(repr=False)
    _checkpoints: list[_Checkpoint] = field(repr=False)

    @property
    def history(self) -> list[Event]:
        """Every :class:`~ntkbook.training.Event`, in order."""
        events = []
        for before, after in pairwise(self._checkpoints):
            for r, (old, new) in enumerate(zip(before.neurons, after.neurons, strict=True)):
                if old is not new:
                    changed = (old.on != new.on) | (old.face.tight != new.face.tight)
                    states = new.on, ~new.on & ~new.face.tight, new.face.tight
                    rows = (np.flatnonzero(changed & state).tolist() for state in states)
                    events.append(Event(after.time, r, *rows))
        return events

    def at(self, time: float) -> Moment:
        """Look at the flow at any time from 0 to `math.inf`. Step k of descent is time k·η.

        Returns:
            A :class:`~ntkbook.training.Moment`.
        """
        last = np.inf if self.finished else self.time
        if not self._checkpoints:
            raise ValueError(f"The flow was not followed at all. {self.reason}")
        if not (isinstance(time, numbers.Real) and 0 <= time <= last):
            raise ValueError(f"time must be one number from 0 to {last:g}, not {time!r}.")
        index = bisect_right(self._checkpoints, time, key=lambda point: point.time) - 1
        (start, W, neurons), problem = self._checkpoints[index], self._problem
        state = State(problem.kinks, problem.c, problem.y, list(neurons))
        segment = state.segment(W, W @ problem.kinks.X.T)
        W, v = segment.after(time - start)
        return Moment(
            problem.network(W),
            float(np.linalg.norm(v)),
            float(np.linalg.norm(segment.after(np.inf)[1])),
            np.pad(segment.rates, (0, len(v) - len(segment.rates))),
            _sliding(neurons),
        )


def flow_limit(
    net: Network, X: ArrayLike, y: ArrayLike, *, max_events: int = MAX_EVENTS, progress: bool = True
) -> FlowLimit:
    """Follow the gradient flow (5) exactly, from kink to kink, to t = ∞.

    For descent with a finite step the flow is a forecast, not a proof. Where the flow is not
    unique, three rules decide. A neuron that reaches the origin, or another point where more kinks
    meet than are independent, leaves along the steepest edge. One that starts on a kink goes where
    descent would take it, so from the origin nowhere. And one that dies is put just past its last
    kink and stays dead, as it does under descent.

    The work grows quickly with both the rows and the neurons: 15 rows and 10 neurons take a few
    hundredths of a second, and 100 and 100 under a minute. The solver stops early, and says so,
    at `max_events`, at the memory limit, or if the rows or columns of X differ so much in size
    that round-off would decide the flow.

    Args:
        net: The starting network.
        X: The n × d inputs.
        y: The n targets.
        max_events: The most events to follow.
        progress: Whether a long solve shows a progress bar, the only part that needs more than
            NumPy.

    Returns:
        A :class:`~ntkbook.training.FlowLimit`. Check its `finished`.

    >>> net = nb.Network([[1.0], [1.0]], [1.0])
    >>> end = nb.flow_limit(net, [[1, 0], [-1, 0], [0, 1]], [-1, -1, 2])
    >>> end.finished, end.local_minimum, end.events, round(end.error, 4)
    (True, True, 1, 1.4142)
    """
    check_network(net)
    X, y = as_data(X, y, d=net.d)
    max_events, problem = as_count(max_events, "max_events", minimum=0), Problem(net, X, y)
    checkpoints, leg, reason = [], None, None
    floats_an_event = net.W.size + net.m + len(X) + 100  # the last for Python's own objects
    try:
        for leg in problem.legs(max_events, OVERSHOOT, progress):
            checkpoints.append(_Checkpoint(leg.start, leg.segment.W, leg.neurons))
            kept = len(checkpoints) * floats_an_event + problem.kinks.floats
            check_memory(kept, "The record of the flow", "Use fewer rows or neurons")
    except (Stuck, MemoryError) as error:
        reason = str(error)

    if leg is None:
        end, time, forks, sliding = net, 0.0, 0, np.zeros((len(X), net.m), bool)
    else:
        lasted = leg.duration if reason is None or leg.duration < np.inf else 0
        W, forks, sliding = leg.segment.after(lasted)[0], leg.forks, _sliding(leg.neurons)
        end, time = problem.network(W), leg.start + (0 if reason is None else lasted)
    return FlowLimit(
        finished=reason is None,
        reason=reason,
        network=end,
        error=float(np.hypot.reduce(outputs_of(end, X) - y, initial=0)),
        local_minimum=reason is None and is_local_minimum(problem, W),
        events=max(len(checkpoints) - 1, 0),
        time=float(time),
        forks=forks,
        sliding=sliding,
        _problem=problem,
        _checkpoints=checkpoints,
    )


def _sliding(neurons: tuple[Neuron, ...]) -> Mask:
    return np.column_stack([neuron.face.tight for neuron in neurons])
