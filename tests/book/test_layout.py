"""Every page on a laptop, on a phone, and printed from the dark theme. `survey.js` measures."""

from collections import defaultdict
from pathlib import Path

import pytest
from playwright.sync_api import expect

SURVEY = Path(__file__).with_name("survey.js").read_text(encoding="utf-8")
# In pixels. A laptop's 1280 lose 17 to a scroll bar, and A4 has margins of 15 mm.
WIDTHS = {"laptop": 1280 - 17, "phone": 390, "paper": 680}
FAULTS = {
    "laptop": [
        "broken",
        "rawMarkup",
        "pythonNumbers",
        "wider",
        "narrowCode",
        "cutEquations",
        "darkFigures",
        "clippedTransposes",
    ],
    "phone": [
        "wider",
        "wrongCues",
        "strayPunctuation",
        "coveredEquations",
        "clippedTransposes",
        "lostKeys",
        "hiddenVerdicts",
        "wrappedColumns",
        "notEnlarged",
    ],
    "paper": ["narrowCode", "clippedOnPaper", "paleOnPaper"],
}
COUNTED = {"phone": ["equations", "cutEquations"]}
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture(scope="module")
def found(new_visit, pages):
    """Open each page once, since setting its formulas is slow, and collect all its faults."""
    visit, found = new_visit(color_scheme="dark"), defaultdict(list)
    for name in [*pages, "genindex"]:
        page = visit(f"{name}.html")
        page.add_style_tag(content="* { transition: none !important }")
        page.evaluate(SURVEY)
        for view, width in WIDTHS.items():
            page.set_viewport_size({"width": width, "height": 800})
            if view == "paper":
                page.evaluate("dispatchEvent(new Event('beforeprint'))")
                page.emulate_media(media="print")
            page.evaluate(TWO_FRAMES)
            for kind in FAULTS[view] + COUNTED.get(view, []):
                found[view, kind] += [f"{name}: {x}" for x in page.evaluate(f"survey.{kind}()")]
        page.emulate_media(media="screen")
    visit.page.close()
    return found | {"errors": visit.problems}


@pytest.mark.parametrize(("view", "kind"), [(v, kind) for v in FAULTS for kind in FAULTS[v]])
def test_no_page_has_the_fault(found, view, kind):
    assert not found[view, kind], "\n".join(found[view, kind])


def test_no_page_logs_an_error_or_asks_another_host(found):
    assert not found["errors"], "\n".join(found["errors"])


def test_nine_equations_in_ten_fit_a_phone(found):
    cut, every = found["phone", "cutEquations"], found["phone", "equations"]
    assert every and len(cut) <= len(every) / 10, f"of {len(every)}:\n" + "\n".join(cut)


def test_a_long_equation_opens_at_its_start_with_a_cue_and_its_number(visit):
    page = visit("book/training/small.html", 240)  # so narrow that some are sure to be cut
    page.evaluate(SURVEY)
    page.evaluate(TWO_FRAMES)
    assert page.locator(".admonition .formula.cut").count() and page.evaluate(
        "survey.cutEquations()"
    )
    assert not page.evaluate("[...survey.wrongCues(), ...survey.coveredEquations()]")


def test_a_figure_is_enlarged_and_closed_by_touch_and_by_keyboard(new_visit):
    page = new_visit(has_touch=True)("book/training/limit.html", WIDTHS["phone"])
    figure, large = page.locator("article figure img").first, page.locator("dialog.enlarged")
    figure.tap()
    expect(large).to_be_visible()
    large.get_by_text("Close").tap()
    expect(large).to_be_hidden()
    figure.press("Enter")
    expect(large).to_be_visible()
    page.keyboard.press("Escape")
    expect(figure).to_be_focused()
    page.close()


def test_printing_leaves_the_readers_theme(new_visit):
    page = new_visit(color_scheme="dark")("book/appendix/notation.html")
    page.evaluate("() => { matchMedia('print').onchange = () => window.seen ??= data.theme }")
    page.evaluate("() => { window.data = document.documentElement.dataset }")
    page.pdf(format="A4")
    assert page.evaluate("[seen, data.theme]") == ["light", "dark"]
    page.close()
