import io

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from PIL import Image

import ntkbook as nb


@pytest.fixture
def ax():
    return Figure(figsize=(2, 2)).subplots()


@pytest.mark.parametrize(
    "active",
    [np.ones((3, 2)), np.zeros((3, 2)), [[1, 0, 1]], [[0], [1]], [[1]], np.ones((2000, 2))],
)
def test_active_cells_are_dark_and_silent_ones_light(ax, active):
    nb.plots.pattern(ax, np.array(active, bool))
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels, (rows, columns) = np.asarray(canvas.buffer_rgba())[::-1, :, 0], np.shape(active)
    for row, column in [(rows // 2, 0), (rows // 2, columns // 2), (rows // 3, columns - 1)]:
        x, y = ax.transData.transform((column + 1, row + 1)).astype(int)
        assert (pixels[y, x] < 100) == active[row][column]


def test_the_band_shows_the_median_and_the_deciles(ax):
    nb.plots.band(ax, [1, 2], np.outer(range(11), [1, 2]))
    assert_allclose(ax.lines[0].get_ydata(), [5, 10])
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {1, 9, 2, 18}


def test_a_sliders_labels_stay_text():
    positions = {'"><b>': 0, 2.5: 1}
    slider = nb.plots.Slider(lambda ax, y: ax.axhline(y), positions, start=-1, figsize=(1, 1))
    html = slider._repr_html_()
    assert "<b>" not in html and 'alt="2.5"' in html and 'value="1"' in html


def test_a_sliders_still_has_the_figures_size_in_print():
    slider = nb.plots.Slider(lambda ax, y: ax.axhline(y), {"low": 0}, figsize=(3, 2), dpi=150)
    still = Image.open(io.BytesIO(slider._repr_png_()))
    assert_allclose(np.divide(still.size, still.info["dpi"]), (3, 2), rtol=1e-3)


def test_bad_arguments_are_named(ax):
    for call, message in [
        (lambda: nb.plots.pattern(ax, [True, False]), "n × m"),
        (lambda: nb.plots.pattern(ax, [[-0.3, 2]]), "true and false"),
        (lambda: nb.plots.band(ax, [1, 2], np.ones((2, 3))), "one row a seed"),
        (lambda: nb.plots.Slider(print, {}), "at least one label"),
        (lambda: nb.plots.Slider(print, [1, 2]), "must be a dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
