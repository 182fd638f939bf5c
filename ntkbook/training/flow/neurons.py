"""What a neuron does at an event: which kinks it stays on, and which rows are on afterwards."""

from typing import NamedTuple

import numpy as np

from ..._support.arrays import Array, Mask
from .faces import Face, Kinks

_MOST_PIVOTS = 2000  # a handful is usual; a crowded face takes a few for each of its rows


class Neuron(NamedTuple):
    """A neuron between events: it slides on the kinks of `face`, and is `on` for other rows."""

    face: Face
    on: Mask

    def edge_gains(self) -> Array:
        """Return edges × n: how fast the neuron's activations change along each edge."""
        return self.face.rates * self.on + self.face.switched

    def leave(self, kinks: Kinks, edge: int) -> "Neuron":
        """Return the state just off the face, along one edge."""
        face = self.face
        return Neuron(kinks.face(face.beyond[edge].tolist()), self.on | (face.switched[edge] > 0))

    def reach(self, kinks: Kinks, row: int) -> "Neuron":
        """Return the state on one more kink."""
        face = kinks.face([*self.face.rows, row])
        return Neuron(face, self.on & ~face.tight)


def settle(
    kinks: Kinks, neuron: Neuron, near: Mask, pull: Array, noise: Array
) -> tuple[Neuron | None, bool]:
    """Return the state in which a neuron goes on, and whether the flow could have forked here.

    The neuron lies on the kinks of the rows `near`, and `pull` is c_r·v. Its velocity minimizes
    (the loss's slope along it) + ½‖velocity‖², which is found one face at a time: take the best
    velocity in the face, stop at a kink on the way, or else leave along the steepest edge. A slope
    within the `noise` of `pull` counts as level. The state is None if the search does not end.
    """
    velocity, room, forked = np.zeros(len(kinks.units)), None, False
    for _ in range(_MOST_PIVOTS):
        face, on = neuron
        forked |= face.meeting and bool((pull[near] < 0).any())  # among valleys the flow is unique
        if np.count_nonzero(loose := near & ~face.tight):
            if room is None:
                room = kinks.head_start * (noise @ kinks.lengths)
            step = -(pull * on) @ face.inputs - velocity @ face.basis
            gain = np.where(on, 1.0, -1.0) * (face.inputs @ step)
            (blocked,) = (loose & (room + gain < 0)).nonzero()
            shares = room[blocked] / -gain[blocked]
            share = shares.min(initial=1)
            velocity += share * (face.basis @ step)
            room = np.maximum(room + share * gain, 0)
            if len(blocked):
                neuron = neuron.reach(kinks, int(blocked[shares.argmin()]))
                continue
        else:
            velocity = face.basis @ (-(pull * on) @ face.inputs)
        if not face.rows:
            return neuron, forked
        gains = neuron.edge_gains()
        slopes = gains @ pull + np.abs(gains) @ noise
        edge = int(slopes.argmin())
        if slopes[edge] >= 0:
            return neuron, forked
        near, neuron = near | face.tight, neuron.leave(kinks, edge)
    return None, forked


def overshoot(kinks: Kinks, neuron: Neuron, w: Array, distance: float) -> tuple[Neuron, Array]:
    """Move a neuron just off the kinks that it can leave without changing any prediction.

    The flow stops a dying neuron exactly on its last kink. Descent overshoots, and it stays dead.
    """
    face, on = neuron
    if not face.rows or not np.count_nonzero(idle := ~neuron.edge_gains().any(axis=1)):
        return neuron, w
    direction = face.edges[idle].sum(axis=0)
    rates = kinks.along(direction[:, None])[:, 0]
    rising = ~face.tight & (rates > 0)
    to_next_kink = np.min(-(kinks.X[rising] @ w) / rates[rising], initial=np.inf)
    length = min(distance / np.linalg.norm(direction * kinks.units), max(to_next_kink, 0) / 2)
    return Neuron(kinks.face_of(face.tight & (rates == 0)), on), w + length * direction
