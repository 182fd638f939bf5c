"""The geometry of one neuron's weights: the kinks w·x_i = 0, and the faces where they meet.

It depends on the inputs alone, so all the neurons share it.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from ..._support.arrays import Array, Integers, Mask
from ..._support.memory import check_memory

# A row this close in angle to a plane lies in it. Computing the angle loses a few digits, and
# data that was rounded to single precision is off by 1e-8, so it stays distinct.
ANGLE = 1e-12
_MOST_LINES = 20_000  # of edges at one face: the origin with 200 rows in 3 dimensions, or 50 in 4
_MOST_RATES = 4_000_000  # lines × rows, which keeps such a face to 128 MB


@dataclass(frozen=True, eq=False)
class Face:
    """The subspace where a neuron lies on some kinks, and the edges along which it can leave.

    Near the face the loss is linear between edges, so it rises in every direction out of the face
    if it rises along each edge. Independent kinks have two edges each, one to either side.

    Attributes:
        rows: Independent rows whose kinks define the face.
        tight: All the rows whose kinks it holds.
        basis: d × d, orthonormal columns that span the face, then columns of zeros.
        inputs: n × d, the rows of X in that basis.
        movable: 1 for a row whose pre-activation can change within the face, and otherwise 0.
        dual: d × len(rows), the least change of w that changes one of `rows`' z by 1.
        edges: One unit vector a row, each orthogonal to the face.
        rates: edges × n, how fast each pre-activation changes along each edge.
        switched: The same for the tight rows that the edge switches on, and 0 for the others.
        beyond: For each edge, the `rows` of the face that it leads to.
        meeting: Whether more kinks meet here than are independent.
        crowded: Whether too many do to list the edges. The origin, where a neuron may always
            rest, then has a sample of them. Elsewhere only the kinks of `rows` are tight, and a
            neuron finds its way by exchanging them one at a time.
    """

    rows: tuple[int, ...]
    tight: Mask
    basis: Array
    inputs: Array
    movable: Array
    dual: Array
    edges: Array
    rates: Array
    switched: Array
    beyond: Integers
    meeting: bool
    crowded: bool

    def nearest(self, w: Array, z: Array) -> Array:
        """Return the point of the face nearest to the weights w, whose pre-activations are z."""
        if len(self.rows) == len(w):
            return np.zeros_like(w)
        return w - self.dual @ z.take(self.rows) if self.rows else w


class Kinks:
    """The faces of one table, each computed when it is first needed.

    Angles are measured with each column divided by its `reach`, so that units do not matter.
    """

    def __init__(self, X: Array, reach: Array) -> None:
        self.X, self.units = X, np.where(reach > 0, reach, 1)
        self.lengths = _lengths(X / self.units)
        self._real = self.lengths > 0  # a zero row has no kink
        self._blur = ANGLE * self.lengths[:, None]
        # Times the noise, a negligible distance from each kink. All differ, so ties cannot cycle.
        uneven = 1 + np.sqrt(2) * np.arange(len(X)) ** 2 % 1
        self.head_start = uneven * self.lengths * self.units.min() ** 2 / 16
        self._faces: dict[tuple[int, ...], Face] = {}
        self._by_kinks: dict[bytes, Face] = {}
        self.floats = 0  # in all the faces so far
        self.free = self.face([])

    def face(self, rows: list[int]) -> Face:
        """Return the face of independent rows."""
        key = tuple(sorted(rows))
        if key not in self._faces:
            self._faces[key] = self._face(key)
        return self._faces[key]

    def face_of(self, on_kink: Mask) -> Face:
        """Return the face of any rows."""
        face = self.free
        for row in np.flatnonzero(on_kink).tolist():
            if face.inputs[row].any():
                face = self.face([*face.rows, row])
        return face

    def along(self, directions: Array) -> Array:
        """Return X @ directions, with exact zeros where a row is orthogonal to a direction."""
        products = self.X @ directions
        products *= np.abs(products) > self._blur * (self.units @ np.abs(directions))
        return products

    def _face(self, rows: tuple[int, ...]) -> Face:
        X, count = self.X, len(rows)
        # Householder's QR keeps small coordinates accurate if the large ones come first.
        order = np.argsort(-self.units)
        Q, R = np.linalg.qr(X[list(rows)][:, order].T, mode="complete")
        Q[order] = Q.copy()
        basis = np.zeros_like(Q)
        basis[:, : len(Q) - count] = Q[:, count:]
        inputs = self.along(basis)
        movable = inputs.any(axis=1)
        tight = self._real & ~movable
        if (key := tight.tobytes()) in self._by_kinks:  # other rows have named this face already
            return self._by_kinks[key]
        dual = Q[:, :count] @ np.linalg.inv(R[:count]).T

        edges, beyond = dual, _all_but_one(count)
        members, meeting, crowded = np.array(rows, int), False, False
        if np.count_nonzero(tight) > count:
            on_kinks = np.flatnonzero(tight)
            coefficients = self.along(dual)[on_kinks]  # each row as a combination of `rows`
            distinct = _distinct_directions(coefficients)
            most = min(_MOST_LINES, _MOST_RATES // max(len(X), count**2))
            meeting = len(distinct) > count
            crowded = meeting and math.comb(len(distinct), count - 1) > most
            if crowded and inputs.any():
                tight[on_kinks] = np.count_nonzero(coefficients, axis=1) == 1
            elif meeting:
                normals, beyond = _common_lines(coefficients[distinct], most)
                edges, members = dual @ normals.T, on_kinks[distinct]
        edges = edges / _lengths(edges.T)
        edges, beyond = np.hstack([edges, -edges]), members[np.vstack([beyond, beyond])]
        rates = self.along(edges).T
        switched = np.maximum(rates, 0) * tight
        self.floats += basis.size + inputs.size + len(X) + dual.size + edges.size + 2 * rates.size
        check_memory(self.floats, "The geometry of the flow", "Use fewer rows")
        within = rows, tight, basis, inputs, movable.astype(float), dual
        face = Face(*within, edges.T, rates, switched, beyond, meeting, crowded)
        if tight.tobytes() == key:
            self._by_kinks[key] = face
        return face


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


@lru_cache
def _all_but_one(count: int) -> Integers:
    others = [[j for j in range(count) if j != i] for i in range(count)]
    return np.array(others, int).reshape(count, max(count - 1, 0))


def _distinct_directions(vectors: Array) -> list[int]:
    """Return the index of one vector from each set of parallel ones."""
    unit, left = vectors / _lengths(vectors)[:, None], np.arange(len(vectors))
    kept: list[int] = []
    while len(left):
        kept.append(int(left[0]))
        first, rest = unit[left[0]], unit[left]
        left = left[_lengths(rest - np.outer(rest @ first, first)) > ANGLE]
    return kept


def _common_lines(normals: Array, most: int) -> tuple[Array, Integers]:
    """Return the lines in which the planes meet, or a sample of them, and the planes of each."""
    planes, size = len(normals), normals.shape[1] - 1
    if math.comb(planes, size) <= most:
        subsets = np.array(list(combinations(range(planes), size)))
    else:
        subsets = np.random.default_rng(0).random((most, planes)).argsort(axis=1)[:, :size]
    _, sigma, Vt = np.linalg.svd((normals / _lengths(normals)[:, None])[subsets])
    independent = sigma[:, -1] > ANGLE
    return Vt[independent, -1], subsets[independent]
