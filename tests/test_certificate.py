from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ntkbook as nb


def neuron(*w):
    return nb.Network(np.transpose([w]), [1.0])


def test_no_false_certificate_on_seeded_problems():
    found = Counter()
    for seed in range(2000):
        rng = np.random.default_rng(seed)
        n, d, m = rng.integers(1, (9, 4, 6))
        X, y = rng.normal(size=(n, d)), rng.uniform(-1, 1, n)
        if seed % 5 == 0:
            X[0] = rng.choice([0, 1, -1, 2]) * X[-1]
        net = nb.Network(rng.normal(size=(d, m)), rng.choice([-1, 1], m))
        net = nb.train(net, X, y, steps=rng.choice([0, 3, 30, 300])).network
        boldness = rng.choice([0.3, 1.0, 1.5, 1.9, 1.999])
        lr = boldness / (nb.decompose(net, X, y).eigenvalues[0] or 1)
        proof = nb.certify_floor(net, X, y, lr=lr)
        if not proof.certified:
            continue
        found[boldness] += 1
        record = np.r_[0:300, np.geomspace(300, 1e5, 50).round()]
        run = nb.train(net, X, y, steps=100_000, lr=lr, record=record, snapshots=True)
        assert np.all((X @ run.snapshots > 0) == net.pattern(X)), seed
        values, vectors = np.linalg.eigh(nb.ntk(net, X))
        left = ((1 - lr * values) ** 100_000 * (vectors.T @ (net(X) - y)))[values > 1e-12]
        assert_allclose(run.errors[-1], np.hypot(proof.floor, np.linalg.norm(left)), atol=1e-8)
    assert len(found) == 5 and min(found.values()) > 50


@pytest.mark.parametrize(
    ("net", "X", "y", "lr", "obstacle"),
    [
        (neuron(3), [1], [1], 1.49, None),
        (neuron(3), [1], [1], 1.51, "margin"),  # the first step overshoots the kink
        (neuron(3), [1], [1], 1.5, "round-off"),
        (neuron(1.1), [1], [1], 2.0, "step"),
        (neuron(0.5), [1, -1], [-1, 0.1], 0.1, "flip"),
        (neuron(1), [1], [0], 0.1, "round-off"),  # the limit is on the kink
        (neuron(-1), [1, 0], [1, 1], 0.1, None),  # a dead neuron and a zero row
        (neuron(1, 0), [[1, 0], [0, 1]], [1, 1], 0.1, "round-off"),
        (neuron(1, 1), [[1, 1], [1, 1]], [2, 3], 0.1, None),
        (neuron(1, 1), [[1, 1], [1, 1 + 2**-52]], [2, 3], 0.1, "round-off"),  # rank 2, barely
        (neuron(1, 1), [[1, 1], [1, 1 + 1e-10]], [2, 3], 0.1, "round-off"),
    ],
)
def test_edge_cases(net, X, y, lr, obstacle):
    proof = nb.certify_floor(net, X, y, lr=lr)
    assert (proof.certified, proof.obstacle) == (obstacle is None, obstacle)


@pytest.mark.parametrize(
    ("net", "X", "y", "steps", "expected"),
    [
        (neuron(0.5), [1, -1], [1, -1], 100, ("holds", "fails", "holds", "holds")),
        (neuron(0.5), [1, -1], [-1, -1], 100, ("fails", "fails", "undecided", "undecided")),
        (neuron(0.5), [1], [-1], 100, ("holds", "fails", "fails", "fails")),
        (neuron(1, 2), [[1, 1]], [-1], 1, ("undecided",) * 4),
        (neuron(1, 2), [[1, 1]], [4], 100, ("holds", "holds", "holds", "fails")),
    ],
)
def test_assumptions(net, X, y, steps, expected):
    run = nb.train(net, X, y, steps=steps, lr=0.1, snapshots=True)
    check = nb.assumptions.check(run, X, y)
    statuses = tuple(v.status for v in (check.c1, check.c2, check.c2_prime, check.c3))
    assert statuses == expected


def test_flip_counts_match_every_pattern():
    net, X, y = nb.datasets.example(seed=1)
    run = nb.train(net, X, y, steps=50, lr=0.01, snapshots=True)
    flips = nb.assumptions.check(run, X, y, window=200).c1.evidence["flips"]
    path = nb.train(run.network, X, y, steps=200, lr=0.01, snapshots=True).snapshots
    assert flips.any() and np.array_equal(flips, np.diff(X @ path > 0, axis=0).sum(axis=0))


def test_restarts_spend_their_budget_and_keep_the_best():
    _, X, y = nb.datasets.example()
    shared = dict(width=3, budget=10_000, steps=2000)
    plain = nb.restarts.search(X, y, **shared)
    picky = nb.restarts.search(X, y, **shared, probe=100, max_floor=0)
    assert (plain.starts, plain.abandoned, picky.starts) == (5, 0, 100)
    assert_allclose(plain.error, np.linalg.norm(plain.network(X) - y))
    assert plain.error <= nb.restarts.search(X, y, width=3, budget=2000, steps=2000).error
