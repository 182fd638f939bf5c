"""The few kinds of figure that several chapters share."""

import base64
import io
from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from PIL import Image


def band(ax: Axes, x: Any, samples: Any, **style: Any) -> None:
    """Draw the median of `samples` (one row a seed) and shade from the 10th to 90th percentile."""
    low, median, high = np.percentile(samples, [10, 50, 90], axis=0)
    (line,) = ax.plot(x, median, **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def pattern(ax: Axes, active: Any) -> None:
    """Draw an n × m activation pattern, dark where a neuron is active."""
    n, m = np.shape(active)
    ax.pcolormesh(range(1, m + 1), range(1, n + 1), active, cmap="Blues", ec="0.8", lw=0.5)
    ax.locator_params(integer=True)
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
        self._labels, self._start, self._frames = list(positions), start % len(positions), []
        figure, axes = plt.subplots(**subplots)
        plt.close(figure)
        for label, value in positions.items():
            for ax in np.ravel(axes):
                ax.clear()
            draw(axes, value)
            figure.suptitle(label, fontsize="medium")
            drawn, small = io.BytesIO(), io.BytesIO()
            figure.savefig(drawn, format="tiff")
            figure.set_layout_engine("none")  # the axes must not jump between positions
            Image.open(drawn).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE).save(
                small, format="png"
            )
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
        return (
            f'<div class="slider">{images}<input type="range" aria-label="{name}" min="0" '
            f'max="{len(self._frames) - 1}" value="{self._start}" autocomplete="off" '
            f'style="width: 90%; margin: 0.5em 5%" oninput="{show}"></div>'
        )
