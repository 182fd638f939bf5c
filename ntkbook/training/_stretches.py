"""A shortcut for long runs with up to eight inputs: the same steps, at a fraction of the work.

Put rows that point the same way next to each other. Each neuron is then on for a few *stretches*
of consecutive rows, and running sums give both the outputs and the gradient from the ends of the
stretches alone. The stretches hold while no weight strays by more than its margin from where they
were listed. The few pairs that could flip within the margins are *watched*: computed at each step.
Only the order of the sums differs from the plain loop, which takes over whenever this one declines.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._support.arrays import Array, Integers
from ..network import Network
from ._cache import cached
from ._loop import Descent, aligned, compiled, inlined
from ._simd import absolute, add, dot, row, set_row, subtract, times

_COLUMNS = 4, 8  # the inputs are padded to one vector register or two
_FEWEST_ROWS, _FEWEST_NEURONS, _FEWEST_PAIRS = 16, 2, 1500  # below these there is little to gain
_MOST_ROWS = 20_000  # ordering them takes n² operations, and this many about half a second
_MOST_PAIRS = 600_000  # past it the plain loop is shared among threads
_FIRST_TRY = 2000  # steps; earlier, the weights move too fast for the stretches to last
_PAIRS_AN_ENTRY = 6  # a stretch or a watched pair costs about as much as this many plain pairs
_LIFE = 400  # the most steps between listings, each of which costs about twenty
_HEADROOM = 1.5  # a margin is this many times what its weight would travel in a whole life
_FIRST_MARGIN = 1e-3  # of the largest weight, until each has shown its speed
_LEAST_MARGIN = 1e-9  # of the largest weight, and far above the round-off of a pre-activation
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread most evenly over the unit interval
_SPREAD = 1e3  # a term this much larger than the median costs a running sum three digits


class _Lists(NamedTuple):
    """The data in the order of the tour, the weights, the stretches and the buffers of a step."""

    columns: tuple[int, ...]  # its length is that of each row below, so the compiler knows it
    X: Array
    y: Array
    W: Array  # one row a neuron, as have the next four
    c: Array  # a_r / √m, repeated along each row
    anchor: Array  # W when the stretches were listed
    margins: Array  # how far each weight may stray from its anchor
    G: Array  # Σ_i v_i x_i over each neuron's rows
    changes: Array  # n + 1 rows: how the sum of the active neurons' c_r w_r changes at each
    sums: Array  # n + 1 rows: Σ v_i x_i over the rows before each
    v: Array
    stretches: NDArray[np.uint32]  # neuron, first row, row after the last
    watched: NDArray[np.uint32]  # neuron, row, whether the pair is on in this step


class _Listing(NamedTuple):
    """How many stretches and watched pairs there are, and their age in steps."""

    stretches: int
    watched: int
    age: int
    expired: bool


@inlined
def _list(lists: _Lists, age: int, least_margin: float) -> _Listing:
    """List the stretches and the watched pairs at the present weights, until they are too many.

    Each margin first adapts to how far its weight has moved in the last `age` steps.
    """
    columns, X, W, margins = lists.columns, lists.X, lists.W, lists.margins
    for at in range(W.size):
        wanted = _HEADROOM * abs(W.flat[at] - lists.anchor.flat[at]) * _LIFE / age
        old = margins.flat[at]
        margins.flat[at] = max(min(max(wanted, old / 2), 4 * old), least_margin)
        lists.anchor.flat[at] = W.flat[at]
    stretches = watched = 0
    for r in range(len(W)):
        w, margin, first = row(W, r, columns), row(margins, r, columns), 0
        for i in range(len(X) + 1):
            z, reach = -1.0, 0.0
            if i < len(X):
                z, reach = dot(row(X, i, columns), w), dot(absolute(row(X, i, columns)), margin)
            if z > reach:
                continue
            if first < i:
                lists.stretches[stretches, 0] = r
                lists.stretches[stretches, 1], lists.stretches[stretches, 2] = first, i
                stretches += 1
            first = i + 1
            if z > -reach:
                lists.watched[watched, 0], lists.watched[watched, 1] = r, i
                watched += 1
            if stretches + watched >= len(lists.watched):
                return _Listing(stretches, watched, 0, False)
    _scatter(lists.stretches[:stretches])
    _scatter(lists.watched[:watched])
    return _Listing(stretches, watched, 0, False)


@inlined
def _scatter(entries: NDArray[np.uint32]) -> None:
    """Shuffle the entries, since neighbours that add to the same sum wait for each other."""
    for k in range(len(entries)):
        other = int(k * _GOLDEN % 1 * k)
        for column in range(3):
            entries[k, column], entries[other, column] = entries[other, column], entries[k, column]


@inlined
def _gradient(lists: _Lists, listing: _Listing) -> float:
    """Add the gradient, less its factors c_r, to G. Return ‖v‖²."""
    columns, X, v, G = lists.columns, lists.X, lists.v, lists.G
    stretches, watched, changes, sums = lists.stretches, lists.watched, lists.changes, lists.sums
    for i in range(len(X)):
        v[i] = -lists.y[i]
    for k in range(listing.watched):
        r, i = watched[k, 0], watched[k, 1]
        z = dot(row(X, i, columns), row(lists.W, r, columns))
        watched[k, 2] = z > 0
        v[i] += lists.c[r, 0] * max(z, 0.0)
    for k in range(listing.stretches):
        r, first, last = stretches[k, 0], stretches[k, 1], stretches[k, 2]
        w = times(lists.c[r, 0], row(lists.W, r, columns))
        set_row(changes, first, add(row(changes, first, columns), w))
        set_row(changes, last, subtract(row(changes, last, columns), w))

    w = pull = zero = row(sums, 0, columns)  # no row comes before the first
    squared = 0.0
    for i in range(len(X)):
        x, w = row(X, i, columns), add(w, row(changes, i, columns))
        v[i] = error = v[i] + dot(w, x)
        pull, squared = add(pull, times(error, x)), squared + error * error
        set_row(sums, i + 1, pull)
        set_row(changes, i, zero)

    for k in range(listing.stretches):
        r, first, last = stretches[k, 0], stretches[k, 1], stretches[k, 2]
        pull = subtract(row(sums, last, columns), row(sums, first, columns))
        set_row(G, r, add(row(G, r, columns), pull))
    for k in range(listing.watched):
        r, i = watched[k, 0], watched[k, 1]
        set_row(G, r, add(row(G, r, columns), times(watched[k, 2] * v[i], row(X, i, columns))))
    return squared


@cached
@compiled
def _descend(
    lists: _Lists, listing: _Listing, count: int, lr: float, ceiling: float, least_margin: float
) -> tuple[float, int, _Listing]:
    """Take up to `count` steps. Return ‖v‖² before the first, how many were taken, and the listing.

    It stops before a step that is unstable or starts above `ceiling`, or if the lists grow long.
    """
    W, G, c, at_start = lists.W, lists.G, lists.c, 0.0
    for k in range(count):
        if listing.expired:
            listing = _list(lists, listing.age, least_margin)
        if listing.stretches + listing.watched >= len(lists.watched):
            return at_start, k, listing
        squared, steepness, strays = _gradient(lists, listing), 0.0, 0
        at_start = at_start if k else squared
        for at in range(W.size):
            steepness += (c.flat[at] * G.flat[at]) ** 2
        if not (squared <= ceiling and lr * steepness <= 2 * squared):
            return at_start, k, listing
        for at in range(W.size):
            w = W.flat[at] - lr * c.flat[at] * G.flat[at]
            W.flat[at], G.flat[at] = w, 0.0
            strays += 1 if abs(w - lists.anchor.flat[at]) >= lists.margins.flat[at] else 0
        age = listing.age + 1
        listing = _Listing(listing.stretches, listing.watched, age, strays > 0 or age == _LIFE)
    return at_start, count, listing


class LongDescent(Descent):
    """A `Descent` that takes the shortcut where it pays.

    It tries at fixed step numbers, so the result does not depend on how the steps are asked for.
    """

    _listing: _Listing
    _least_margin: float

    def __init__(self, net: Network, X: Array, y: Array, lr: float, pool: Executor | None) -> None:
        super().__init__(net, X, y, lr, pool)
        pays = (
            net.d <= max(_COLUMNS)
            and net.m >= _FEWEST_NEURONS
            and _FEWEST_ROWS <= len(X) <= _MOST_ROWS
            and _FEWEST_PAIRS <= len(X) * net.m <= _MOST_PAIRS
        )
        self._X, self._y, self._c, self._order = X, y, net.output_weights, np.empty(0, np.int64)
        self._step, self._next_try = 0, _FIRST_TRY if pays else -1
        self._lists: _Lists | None = None

    def advance(self, count: int, overshoot: float, ceiling: float) -> tuple[float, int]:
        """Do `Descent.advance`."""
        if self._step == self._next_try:
            self._try_shortcut()
        if self._lists is None:
            wait = self._next_try - self._step
            wanted = wait if 0 < wait < count else count
            squared, taken = super().advance(wanted, overshoot, ceiling)
            more = taken == wanted < count
        else:
            squared, taken, self._listing = _descend(
                self._lists, self._listing, count, self._lr, ceiling, self._least_margin
            )
            self.set_weights(self._lists.W[:, : self._X.shape[1]].T)
            if more := taken < count:
                self._lists, self._next_try = None, 2 * (self._step + taken)
        self._step += taken
        if more:
            later, rest = self.advance(count - taken, overshoot, ceiling)
            return squared if taken else later, taken + rest
        return squared, taken

    def _try_shortcut(self) -> None:
        X, y, c, W = self._X, self._y, self._c, self.weights().T
        rows, neurons = np.abs(X).sum(axis=1), np.abs(c) * np.abs(W).sum(axis=1)
        terms = rows * (np.abs(y) + rows * neurons.sum())
        if not (_is_even(terms) and _is_even(neurons)):
            self._next_try *= 2
            return
        if not len(self._order):
            self._order = _tour(X)
        (n, m), room = (len(X), len(W)), len(X) * len(W) // _PAIRS_AN_ENTRY
        on = X[self._order] @ W.T > 0
        if np.count_nonzero(on[1:] > on[:-1]) > room / 2:  # known without compiling anything
            self._next_try *= 2
            return
        columns = min(count for count in _COLUMNS if count >= X.shape[1])
        largest = float(np.abs(W).max())

        def widened(matrix: Array) -> Array:
            padded = aligned((len(matrix), columns))
            padded[:, : matrix.shape[1]] = matrix
            return padded

        self._lists = _Lists(
            columns=(0,) * columns,
            X=widened(X[self._order]),
            y=y[self._order],
            W=widened(W),
            c=widened(np.outer(c, np.ones(columns))),
            anchor=widened(W),
            margins=widened(np.full((m, columns), _FIRST_MARGIN * largest)),
            G=aligned((m, columns)),
            changes=aligned((n + 1, columns)),
            sums=aligned((n + 1, columns)),
            v=np.zeros(n),
            stretches=np.zeros((room, 3), np.uint32),
            watched=np.zeros((room, 3), np.uint32),
        )
        self._least_margin = _LEAST_MARGIN * largest
        self._listing = _Listing(0, 0, _LIFE, True)


def _is_even(sizes: Array) -> bool:
    return bool(sizes.max() < _SPREAD * np.quantile(sizes, 0.5, method="lower"))


def _tour(X: Array) -> Integers:
    """Order the rows so that each is followed by the nearest in angle of those that are left."""
    lengths = np.hypot.reduce(np.abs(X), axis=1)
    directions, order = X.T / np.where(lengths > 0, lengths, 1), np.arange(len(X))
    for i in range(1, len(X)):
        nearest = i + int((directions[:, i - 1] @ directions[:, i:]).argmax())
        directions[:, [i, nearest]] = directions[:, [nearest, i]]
        order[[i, nearest]] = order[[nearest, i]]
    return order
