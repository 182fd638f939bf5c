import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ntkbook as nb


def problem(n=40, d=3, m=4, seed=0):
    rng = np.random.default_rng([seed, 1])
    return nb.Network.random(d, m, seed=seed), rng.normal(size=(n, d)), rng.normal(size=n)


def precise_floor(net, X, y):
    """Gram-Schmidt at 120 digits."""
    with mpmath.workdps(120):
        basis = []

        def remainder(values):
            v = mpmath.matrix(values.tolist())
            for q in basis:
                v -= q * (q.T * v)[0]
            return v

        for active in net.pattern(X).T:
            for column in X.T:
                v = remainder(active * column)
                if mpmath.norm(v) > 1e-80:
                    basis.append(v / mpmath.norm(v))
        return float(mpmath.norm(remainder(y))), len(basis)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(1, 30), st.integers(1, 5), st.integers(1, 7), st.integers(0, 999))
def test_the_split_matches_the_kernels_eigenvectors(n, d, m, seed):
    net, X, y = problem(n, d, m, seed)
    net = nb.Network(net.W, net.a * np.arange(1, m + 1))
    H, v = nb.ntk(net, X), net(X) - y
    assert_allclose(H, net.jacobian(X) @ net.jacobian(X).T, atol=1e-11)
    values, vectors = np.linalg.eigh(H)
    split = nb.decompose(net, X, y, vectors=True)
    assert_allclose(split.eigenvalues, values[::-1], atol=1e-10)
    assert split.eigenvalues.min() >= 0
    assert_allclose((split.floor, split.rank), precise_floor(net, X, y), atol=1e-10)
    assert_allclose(split.error, np.linalg.norm(v))
    U = split.eigenvectors
    assert_allclose(H @ U, U * split.eigenvalues[: split.rank], atol=1e-10)
    cut = nb.decompose(net, X, y, alpha=0.3)
    assert cut.rank == np.sum(values >= 0.3)
    assert_allclose(cut.floor, np.linalg.norm(vectors[:, values < 0.3].T @ v), atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_dead_neurons_and_degenerate_rows_and_columns(seed):
    net, X, y = problem(m=8, seed=seed)
    X[0], X[1], X[2], X[3] = 0, X[4], -X[5], 2 * X[6]
    X = np.column_stack([X, X[:, 0], np.zeros(40)])
    W = np.vstack([net.W, np.zeros((2, 8))])
    W[:, 0], W[:, 1], W[:, 2] = 0, W[:, 3], -W[:, 4]
    net = nb.Network(W, net.a)
    split = nb.decompose(net, X, y)
    assert_allclose((split.floor, split.rank), precise_floor(net, X, y))


def test_a_silent_network_has_all_its_error_in_the_floor():
    for X in ([[1.0], [2.0]], [[0.0], [0.0]]):
        split = nb.decompose(nb.Network([[-1.0]], [1]), X, [3, 4], alpha=0.1, vectors=True)
        assert (split.rank, split.floor, split.eigenvalues.tolist()) == (0, 5, [0, 0])


@pytest.mark.parametrize("units", [(1e-5, 1, 1e5), (1e-12, 3.0, 1e14), (1e-100, 1e-100, 1e-100)])
@pytest.mark.parametrize("seed", range(5))
def test_the_floor_does_not_depend_on_units(units, seed):
    net, X, y = nb.datasets.example(60, 6, seed=seed)
    rescaled = nb.Network(net.W / np.array(units)[:, None], net.a)
    split = nb.decompose(rescaled, X * units, y)
    assert_allclose((split.floor, split.rank), precise_floor(net, X, y), rtol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_six_digits_at_condition_number_1e10(seed):
    net, X, y = problem(seed=seed)
    X = X * [1, 1e-5, 1e-10] @ np.linalg.qr(net.W[:, :3])[0]
    assert np.linalg.cond(X) > 5e9
    assert_allclose(nb.decompose(net, X, y).floor, precise_floor(net, X, y)[0], rtol=1e-6)


def test_a_column_that_is_a_rounded_sum_adds_nothing():
    net, X, y = problem()
    wider = nb.Network(np.vstack([net.W, np.zeros(4)]), net.a)
    floor = nb.decompose(wider, np.column_stack([X, X[:, 0] + 0.1 * X[:, 1]]), y).floor
    assert_allclose(floor, nb.decompose(net, X, y).floor)


def test_single_precision_input_is_taken_at_face_value():
    net, X, y = problem()
    X, y = X.astype(np.float32), y.astype(np.float32)
    assert_allclose(nb.decompose(net, X, y).floor, precise_floor(net, X, y)[0], rtol=1e-12)


def test_a_long_table_is_never_held_whole():
    net, X, y = problem(30_000, 3, 100)
    tracemalloc.start()
    floor = nb.decompose(net, X, y).floor
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    J = net.jacobian(X)
    assert peak < 0.7 * J.nbytes
    assert_allclose(floor, np.linalg.norm(J @ np.linalg.lstsq(J, y)[0] - y))


def test_the_wide_limit_is_the_mean_kernel():
    _, X, _ = problem(5)
    X[1], X[2], X[3] = 0, -X[0], 3 * X[0]
    assert_allclose(nb.ntk(nb.Network.random(3, 400_000), X), nb.infinite_width_ntk(X), rtol=0.02)


def test_a_kernel_of_several_strips_is_right():
    net, X, _ = problem(200)
    assert_allclose(nb.ntk(net, X), net.jacobian(X) @ net.jacobian(X).T, atol=1e-13)
