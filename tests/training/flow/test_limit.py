import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

import ntkbook as nb
from ntkbook.training.flow.minimum import is_local_minimum
from ntkbook.training.flow.problem import Problem

KINDS = [
    *("generic", "equal", "opposite", "scaled", "zero", "grid", "grid with bias", "binary"),
    *("shrinking", "wide", "units", "low rank", "circle"),
]


def neuron(*w):
    return nb.Network(np.transpose([w]), [1.0])


def problem(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, d, m = rng.integers((2, 1, 1), (11, 5, 6))
    X, a = rng.normal(size=(n, d)), rng.choice([-2, -1, -0.5, 0.5, 1, 2], m)
    half, units, offset = n // 2, 1, 0
    twins = X[rng.integers(half, n, half)]
    match kind:
        case "equal" | "opposite" | "scaled" | "zero":
            factor = {"equal": 1, "opposite": -1, "zero": 0}.get(kind, rng.normal(size=(half, 1)))
            X[:half] = factor * twins
        case "grid":
            X = rng.integers(-2, 3, (n + 5, d)).astype(float)
        case "grid with bias":
            X = np.column_stack([rng.integers(-1, 2, (n + 5, d - 1)), np.ones(n + 5)])
        case "binary":
            X = rng.integers(0, 2, (n + 12, d + 2)).astype(float)
        case "shrinking":  # a neuron of the wrong sign heads for the origin
            X, a[0], offset = rng.normal(size=(n + 6, d)), -1, 1
        case "wide":
            X = rng.normal(size=(n, d + 16))
            X[0] = -X[-1]
        case "units":
            units = 10.0 ** rng.integers(-3, 4, d)
        case "low rank":
            X = np.column_stack([X, X[:, 0], np.zeros(n)])
        case "circle":
            angles = np.arange(2 * n) * np.pi / n
            X = np.column_stack([np.cos(angles), np.sin(angles)])
    W = rng.normal(size=(m, X.shape[1])) / units
    return nb.Network(W.T, a), X * units, offset + rng.normal(size=len(X))


def distance_from_allowed_velocities(net, X, y, velocity):
    """By SciPy's bounded least squares over the slopes s in [0, 1] on the kinks."""
    v, units, worst = net(X) - y, np.maximum(np.abs(X).max(axis=0), 1), 0
    for w, c, own in zip(net.W.T, net.output_weights, velocity.T, strict=True):
        kinks = np.abs(X @ w) <= 1e-10 * (np.abs(X) @ np.abs(w) + 1e-3)
        forces = -c * v * X.T / units[:, None]
        rest = own / units - forces @ ((X @ w > 0) & ~kinks)
        if kinks.any():
            rest = lsq_linear(forces[:, kinks], rest, (0, 1), "bvls", tol=1e-14).fun
        worst = max(worst, np.abs(rest).max())
    return worst


def examine(net, X, y, rng):
    """Check one flow against the differential inclusion, descent, and probes around its end."""
    end = nb.flow_limit(net, X, y)
    assert end.finished, end.reason
    assert_allclose(end.at(np.inf).error, end.error, atol=1e-8)
    lr = nb.stable_lr(net, X)

    times = np.array([0, *(event.time for event in end.history), end.time + lr])
    for leg in rng.permutation(np.flatnonzero(np.diff(times) > 1e-3 * lr + 1e-6 * times[1:]))[:2]:
        gap = times[leg + 1] - times[leg]
        now = times[leg] + rng.uniform(0.1, 0.9) * gap
        h = 1e-3 * (now - times[leg])
        velocity = (end.at(now + h).network.W - end.at(now - h).network.W) / (2 * h)
        distance = distance_from_allowed_velocities(end.at(now).network, X, y, velocity)
        round_off = 1e-15 * np.abs(end.at(now).network.W).max() / h  # of the difference quotient
        assert distance < 1e-5 * (1 + np.abs(velocity).max()) + round_off
    assert distance_from_allowed_velocities(end.network, X, y, 0 * net.W) < 1e-7

    units = np.maximum(np.abs(X).max(axis=0), 1e-3)[:, None]
    if end.local_minimum:
        sizes = np.abs(end.network.W * units).max(axis=0).clip(1e-3) * 1e-10
        nudges = rng.normal(size=(200, *net.W.shape)) * (rng.random((200, 1, net.m)) < 0.5)
        probes = np.maximum(X @ (end.network.W + sizes * nudges / units), 0) @ net.output_weights
        slack = 1e-13 * (1 + np.abs(end.network.W * units).max())
        assert end.error < 1e-8 or np.linalg.norm(probes - y, axis=1).min() > end.error - slack

    descent = nb.train(net, X, y, steps=40_000, lr=lr / 2000, record=1).network.W
    follows = np.abs((descent - end.at(20 * lr).network.W) * units).max() < 0.01
    return {"verified": end.local_minimum, "forked": end.forks > 0, "apart": not follows}


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 80), marks=pytest.mark.slow)])
def test_seeded_problems_of_every_kind(seeds):
    counts, rng = Counter(), np.random.default_rng(0)
    for kind in KINDS:
        for seed in seeds:
            found = examine(*problem(kind, seed), rng)
            counts.update(name for name in found if found[name])
            counts["apart with no fork"] += found["apart"] and not found["forked"]
            # Rows that are parallel only up to rounding leave the answer to round-off.
            counts["unverified"] += not (found["verified"] or kind in ("scaled", "circle"))
    total = len(KINDS) * len(seeds)
    assert counts["apart with no fork"] <= 0.01 * total and counts["apart"] <= 0.03 * total
    assert counts["unverified"] <= 0.02 * total and counts["forked"] >= 0.03 * total


@pytest.mark.parametrize("seed", range(2))
def test_a_point_where_too_many_kinks_meet_to_list_its_edges(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, 6)), rng.uniform(0.5, 1, 40)
    net = nb.Network(rng.normal(size=(6, 1)), [-1])
    examine(net, X, y, rng)
    assert_allclose(nb.flow_limit(net, X, y).error, np.linalg.norm(y))


@pytest.mark.parametrize("seed", range(4))
def test_a_crowd_of_kinks_away_from_the_origin_holds_and_lets_go_as_under_descent(seed):
    # Forty rows with negative targets pin six weights at zero, until the last row pulls them off.
    rng = np.random.default_rng(seed)
    X = np.zeros((42, 7))
    X[:40, :6], X[40], X[41, 6] = rng.normal(size=(40, 6)), 0.5, 1
    y = np.append(-rng.uniform(0.1, 0.3, 40), [0, 20])
    net = neuron(*(0.01 * rng.normal(size=6)), 0.1)
    end = nb.flow_limit(net, X, y)
    held = [end.at(event.time).sliding.sum() for event in end.history]
    assert end.finished and max(held) == 6 > held[-1]
    run = nb.train(net, X, y, steps=300_000, lr=1e-5, record=30, snapshots=True)
    for step, W in zip(run.steps, run.snapshots, strict=True):
        assert_allclose(end.at(step * 1e-5).network.W, W, atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_neuron_cut_into_twins_moves_as_the_whole(seed):
    net, X, y = nb.datasets.example(12, 6, seed=seed)
    parts = np.array([0.36, 0.48, 0.8])  # their squares add up to 1
    twins = nb.Network(np.kron(parts, net.W), np.kron(parts * np.sqrt(3), net.a))
    whole, cut = nb.flow_limit(net, X, y), nb.flow_limit(twins, X, y)
    for time in (1.0, 1e3, np.inf):
        assert_allclose(cut.at(time).network.W, np.kron(parts, whole.at(time).network.W), atol=1e-5)
    assert cut.events == len(cut.history) >= 3 * whole.events


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_network_whose_twins_leave_kinks_together(seed):
    net, X, y = nb.datasets.example(14, 80, seed=seed)
    net = nb.Network(net.W, net.a * np.resize([1, 0.5, 2, 0], 80))
    assert not examine(net, X, y, np.random.default_rng(seed))["apart"]
    assert 0 in np.diff([event.time for event in nb.flow_limit(net, X, y).history])


def test_a_slide_worked_by_hand():
    # w₁ = −1 + 2e⁻ᵗ reaches the kink that the first two rows share, while w₂ goes on to 2.
    end = nb.flow_limit(neuron(1, 1), [[1, 0], [-1, 0], [0, 1]], [-1, -1, 2])
    assert (end.events, end.forks, end.local_minimum) == (1, 0, True)
    assert end.history[0][1:] == (0, [], [], [0, 1])
    assert_allclose([end.time, end.error, *end.network.W.flat], [np.log(2), 2**0.5, 0, 2])
    before, after = end.at(0.5), end.at(3)
    assert_allclose(before.network.W.ravel(), [2 * np.exp(-0.5) - 1, 2 - np.exp(-0.5)])
    assert_allclose([before.floor, *before.eigenvalues], [1, 1, 1, 0], atol=1e-15)
    assert_allclose([after.floor, *after.eigenvalues], [2**0.5, 1, 0, 0], atol=1e-15)
    assert_allclose(after.error, np.sqrt(2 + np.exp(-6)))
    assert not before.sliding.any() and after.sliding.ravel().tolist() == [True, True, False]


def test_a_dying_neuron_stays_dead_as_under_descent():
    # The first neuron dies while v > 0. The others then leave v < 0, which would revive it.
    net, X, y = nb.Network([[0.1, 9, -1], [0, 0, 5]], [1, 1, 1]), [[1, 0], [2, 0]], [2, 1]
    end = nb.flow_limit(net, X, y)
    assert end.local_minimum and not end.network.pattern(X)[:, 0].any() and not end.sliding.any()
    assert_allclose(end.network.W, nb.train(net, X, y, steps=1e6, lr=1e-4).network.W, atol=1e-3)


def test_a_neuron_that_starts_at_the_origin_stays_and_is_no_minimum():
    end = nb.flow_limit(neuron(0, 0), [[1, 0], [0, 1]], [1, 1])
    assert end.finished and not end.network.W.any() and not end.local_minimum


def test_a_start_on_a_ridge_and_a_valley_goes_the_way_of_descent():
    problem = neuron(-1, 0, 1), [[1, 0, 1], [2, 1, 1], [1, 1, 1], [0, 2, 1]], [2, 0, -2, 3]
    end = nb.flow_limit(*problem)
    assert end.forks == 1
    assert_allclose(end.error, nb.train(*problem, steps=1e6, lr=1e-4).errors[-1], rtol=1e-3)


def test_zero_targets_are_fitted():
    net, X, y = nb.datasets.example()
    end = nb.flow_limit(net, X, 0 * y)
    assert end.local_minimum and end.error < 1e-12


def test_the_end_is_the_certified_floor():
    certified = 0
    for seed in range(60):
        net, X, y = problem("generic", seed)
        net = nb.train(net, X, y, steps=300).network
        if (proof := nb.certify_floor(net, X, y)).certified:
            end = nb.flow_limit(net, X, y)
            assert (end.events, end.local_minimum) == (0, True)
            assert_allclose(end.error, proof.floor, atol=1e-10)
            certified += 1
    assert certified > 10


@pytest.mark.parametrize(
    ("w", "X", "y", "expected"),
    [
        ([0], [[1], [-1]], [-1, -1], True),  # a valley
        ([0], [[1], [-1]], [1, 1], False),  # a ridge
        ([0], [[1], [-1]], [-1, 0.5], False),  # a valley too shallow for the slope across it
        ([0], [[1], [-1]], [-1, 1e-17], False),  # round-off could decide it
        ([1e13, 0], [[1, 0], [0, 1]], [1e13, 1], False),  # a ridge beside a huge target
        ([1], [[1], [2]], [1, 3], False),  # not at rest
        ([1.25, 1.25], [[1, 1], [1, 1]], [2, 3], True),
        ([1.25, 1.25], [[1, 1], [1, 1 + 2**-52]], [2, 3], False),  # rank 2, barely
        ([1.5, 0], [[1, 0], [1, 0], [0, 1]], [1, 2, -1], True),  # s = 0 exactly
    ],
)
def test_the_local_minimum_test(w, X, y, expected):
    given = Problem(neuron(*w), np.array(X, float), np.array(y, float))
    assert is_local_minimum(given, given.W) is expected


def test_a_solve_cut_short_says_so_and_keeps_its_way():
    example = nb.datasets.example()
    whole, part = nb.flow_limit(*example), nb.flow_limit(*example, max_events=20)
    assert (part.finished, part.local_minimum, part.events) == (False, False, 20)
    assert "max_events" in part.reason and part.history == whole.history[:20]
    assert_allclose(part.error, whole.at(part.time).error)
    assert nb.flow_limit(*example, max_events=whole.events).finished
    with pytest.raises(ValueError, match="time must be one number from 0 to"):
        part.at(np.inf)


@pytest.mark.parametrize(("gigabytes", "some"), [("1e-6", False), ("6e-5", True)])
def test_the_memory_limit_is_a_reason(monkeypatch, gigabytes, some):
    example = nb.datasets.example()
    monkeypatch.setenv("NTKBOOK_MEMORY_GB", gigabytes)
    end = nb.flow_limit(*example)
    assert not end.finished and "NTKBOOK_MEMORY_GB" in end.reason and (end.events > 0) == some


@pytest.mark.parametrize(
    ("X", "reason"),
    [
        ([[1, 1], [2, 1], [1e13, 1]], "Row 2"),
        ([[1, 1e-14], [2, 3e-14], [3, 1e-14]], "Column 1"),
        ([[1e-170, 0], [0, 1e-170], [0, 0]], "Rescale"),
        ([[1, 0], [1, 0], [0, 1e-15]], "Column 1"),
        ([[1, 1], [2, 2], [2e-15, 1e-15]], "slowest mode"),
        ([[1, 1], [1, 1 + 1e-11], [2, 2]], "almost parallel"),
    ],
)
def test_what_round_off_would_decide_is_declined(X, reason):
    end = nb.flow_limit(neuron(1, 1), X, [1, 2, 3])
    assert not end.finished and reason in end.reason


@pytest.mark.parametrize("a", [[1, 0], [0, 0]])
def test_neurons_without_output_and_tables_without_input(a):
    net = nb.Network([[1.0, 0.0]], a)
    assert_allclose(nb.flow_limit(net, [1, -1], [2, 1]).error, 1 if any(a) else 5**0.5)
    assert nb.flow_limit(net, [0, 0], [3, 4]).error == 5


def test_a_result_survives_a_trip_to_a_worker():
    end = nb.flow_limit(*nb.datasets.example())
    copy = pickle.loads(pickle.dumps(end))
    assert copy.history == end.history and copy.at(50).error == end.at(50).error


def test_the_solver_needs_numpy_alone():
    code = """
import sys, numpy, ntkbook as nb
before = set(sys.modules)
nb.flow_limit(nb.Network.random(2, 3), [[1, 1], [2, 1], [3, 1]], [1, 0, 1], progress=False).at(1)
loaded = {name.partition(".")[0] for name in set(sys.modules) - before if "cython" not in name}
loaded = {name for name in loaded if not name.startswith("_")}
assert loaded <= {"numpy", "ntkbook", *sys.stdlib_module_names}, loaded
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_ctrl_c_stops_a_long_solve_that_shows_progress(monkeypatch):
    code = """
import _thread, signal, threading, ntkbook as nb
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
problem = nb.datasets.example(400, 100)
threading.Timer(5, _thread.interrupt_main).start()
nb.flow_limit(*problem)
"""
    monkeypatch.delenv("TQDM_DISABLE")
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert b"KeyboardInterrupt" in done.stderr and b"event" in done.stderr
