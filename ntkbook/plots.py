"""The few kinds of figure that several chapters share."""

import base64
import io
from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from PIL import Image

from ._support.validation import as_array, as_count, to_numpy

_MOST_RULED = 100  # with more rows or columns than this, the lines between cells would hide them
_PALETTE = 255  # colours in a slider's frames; a PNG with a palette is several times smaller


def band(ax: Axes, x: ArrayLike, samples: ArrayLike, **style: Any) -> None:
    """Draw the median of `samples` (one row a seed) and shade from the 10th to 90th percentile."""
    places, values = to_numpy(x, "x"), to_numpy(samples, "samples")
    if values.ndim != 2 or values.shape[1:] != places.shape or not values.size:
        raise ValueError(
            "samples must have one row a seed and one column for each entry of x, but the shapes "
            f"are {values.shape} and {places.shape}."
        )
    low, median, high = np.percentile(values, [10, 50, 90], axis=0)
    (line,) = ax.plot(places, median, **style)
    ax.fill_between(places, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def pattern(ax: Axes, active: ArrayLike) -> None:
    """Draw an n × m activation pattern, dark where a neuron is active."""
    cells = as_array(active, "active")
    if cells.ndim != 2 or cells.min() < 0 or cells.max() > 1:
        raise ValueError("active must be an n × m pattern of true and false, as net.pattern(X) is.")
    rows, columns = (np.arange(size + 1) + 0.5 for size in cells.shape)
    rule = 0.5 if max(cells.shape) <= _MOST_RULED else 0
    ax.pcolormesh(columns, rows, cells, cmap="Blues", vmin=0, vmax=1, ec="0.8", lw=rule)
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.set(xlabel="neuron (dark: active)", ylabel="sample")


class Slider:
    """A figure that the reader can move, with no kernel: every position is drawn beforehand.

    Args:
        draw: Called as `draw(axes, value)` for each position, on cleared axes.
        positions: Maps each position's label to its value.
        start: The index of the position shown first, and the only one shown in print.
        subplots: Passed to `plt.subplots`.
    """

    def __init__(
        self,
        draw: Callable[[Any, Any], object],
        positions: Mapping[str, Any],
        *,
        start: int = 0,
        **subplots: Any,
    ) -> None:
        if not isinstance(positions, Mapping) or not positions:
            raise ValueError("positions must be a dict with at least one label and its value.")
        self._labels, self._frames = [str(label) for label in positions], []
        self._start = as_count(start, "start", minimum=-len(positions)) % len(positions)
        figure, axes = plt.subplots(**subplots)
        plt.close(figure)
        for label, value in zip(self._labels, positions.values(), strict=True):
            for ax in np.ravel(axes):
                ax.clear()
            draw(axes, value)
            figure.suptitle(label, fontsize="medium")
            drawn, small = io.BytesIO(), io.BytesIO()
            figure.savefig(drawn, format="tiff")
            figure.set_layout_engine("none")  # the axes must not jump between positions
            frame = Image.open(drawn).convert("RGB").quantize(_PALETTE, Image.Quantize.FASTOCTREE)
            frame.save(small, format="png", dpi=(figure.dpi, figure.dpi))  # its size in print
            self._frames.append(small.getvalue())

    def _repr_png_(self) -> bytes:
        return self._frames[self._start]

    def _repr_html_(self) -> str:
        images = "".join(
            f'<img alt="{escape(label)}" src="data:image/png;base64,'
            f'{base64.b64encode(frame).decode()}" '
            f'style="max-width: 100%; display: {"block" if i == self._start else "none"}">'
            for i, (label, frame) in enumerate(zip(self._labels, self._frames, strict=True))
        )
        show = (
            "this.parentNode.querySelectorAll('img')"
            ".forEach((image, i) => image.style.display = i == this.value ? 'block' : 'none')"
        )
        name = escape(f"Move from {self._labels[0]} to {self._labels[-1]}")
        # Without the attribute and the last handler, notebooks take the arrow keys for themselves.
        return (
            f'<div class="slider" data-lm-suppress-shortcuts="true">{images}'
            f'<input type="range" aria-label="{name}" min="0" '
            f'max="{len(self._frames) - 1}" value="{self._start}" autocomplete="off" '
            f'style="width: 90%; margin: 0.5em 5%" oninput="{show}" '
            'onkeydown="if (/^Arrow/.test(event.key)) event.stopPropagation()">'
            f'<div style="text-align: center; font-size: smaller">{name}</div></div>'
        )
