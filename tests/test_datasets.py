import subprocess
import sys

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ntkbook as nb


def test_the_shipped_labels_are_do_mpcs():
    data, controller = nb.datasets.van_der_pol(), nb.mpc.Controller()
    for rows in (data.train, data.test, data.episodes.flat(), data.samples):
        sample = rows.draw(15)
        assert_allclose(controller(sample.situations), sample.y, atol=1e-4)


def test_the_shipped_situations_follow_their_recipes():
    data = nb.datasets.van_der_pol()
    for name, stored, count in (
        ("loop", data.train, 45),
        ("episodes", data.episodes, 2),
        ("samples", data.samples, 5),
    ):
        generate, _, seed = nb.datasets.RECIPES[name]
        assert_allclose(generate(count, seed=seed).situations, stored.situations[:count], atol=1e-4)


def test_every_shipped_episode_follows_the_plant():
    episodes = nb.datasets.van_der_pol().episodes
    before, after = episodes[:, :-1].flat(), episodes[:, 1:].flat()
    assert_allclose(nb.oscillator.advance(before.X[:, :2], before.y), after.X[:, :2], atol=1e-6)


def test_sizes_and_seeds_may_be_written_as_floats():
    net, X, y = nb.datasets.example(n=1e2, m=1e1, seed=3.0)
    same_net, same_X, same_y = nb.datasets.example(n=100, m=10, seed=3)
    assert_array_equal(net(X) - y, same_net(same_X) - same_y)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n", 1.5), ("n", 0), ("n", 2161), ("n", "15"), ("m", 0.5), ("seed", None), ("seed", -1)],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        nb.datasets.example(**{name: value})


@pytest.mark.slow
def test_the_data_loads_without_do_mpc():
    script = (
        "import sys; sys.modules.update(do_mpc=None, casadi=None, torch=None);"
        "import ntkbook as nb; nb.datasets.example(); nb.mpc.random_tasks(2)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("run", "weights", "error", "events"),
    [
        ("line", [[0.5, 0.5], [1, 2]], 6**0.5, 0),
        ("slide", [[-4, 5], [-1, 0]], 1, 2),
        ("trap", [[1], [1]], 3, 1),
    ],
)
def test_the_pencil_runs_end_where_the_book_works_out_by_hand(run, weights, error, events):
    end = nb.flow_limit(*nb.datasets.pencil(run))
    assert_allclose(end.network.W / end.network.m**0.5, weights, atol=1e-9)
    assert end.error == pytest.approx(error) and end.events == events


def test_one_pencil_run_escapes_and_an_unknown_one_is_refused():
    end = nb.flow_limit(*nb.datasets.pencil("escape"))
    assert end.error < 1e-9 and end.events == 2
    with pytest.raises(ValueError, match="line, escape, slide, trap"):
        nb.datasets.pencil("stall")
