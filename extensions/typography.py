"""Set the prose around numbers and formulas as a printed book would."""

import re
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.transforms import SphinxTransform
from sphinx.transforms.post_transforms import SphinxPostTransform

EXPONENT = re.compile(r"\b(\d+(?:\.\d+)?)e([+-]\d+)\b")
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
CLOSING = re.compile(r"[.,;:?!)’”]+")


def _power_of_ten(number: re.Match[str]) -> str:
    power = "10" + str(int(number[2])).translate(RAISED)
    return power if number[1] == "1" else f"{number[1]}\N{NBSP}×\N{NBSP}{power}"


class PowersOfTen(SphinxTransform):
    """Write a quoted value such as 2e+14 as 2 × 10¹⁴."""

    default_priority = 400

    def apply(self, **_: Any) -> None:
        for value in self.document.findall(nodes.inline):
            if "text_plain" in value["classes"]:
                value[:] = [nodes.Text(EXPONENT.sub(_power_of_ten, value.astext()))]


class KeepPunctuation(SphinxPostTransform):
    """Bind a formula to the punctuation after it, or a browser may break the line between them."""

    default_priority, formats = 900, ("html",)

    def run(self, **_: Any) -> None:
        for formula in list(self.document.findall(nodes.math)):
            line, at = formula.parent, formula.parent.index(formula)
            after = line[at + 1] if at + 1 < len(line) else None
            if isinstance(after, nodes.Text) and (marks := CLOSING.match(after.astext())):
                bound = nodes.inline("", "", formula, nodes.Text(marks[0]), classes=["unbroken"])
                line[at : at + 2] = [bound, nodes.Text(after.astext()[marks.end() :])]


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_transform(PowersOfTen)
    app.add_post_transform(KeepPunctuation)
    return {"parallel_read_safe": True}
