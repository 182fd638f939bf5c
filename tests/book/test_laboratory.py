"""The laboratory: its Python, the fetching of its runtime, and its page in a real browser.

The page is built alone, with the real configuration, so these tests need no `make book`.
"""

import importlib.util
import json
import math
import re
import shutil
import zipfile
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

import ntkbook as nb

ROOT = Path(__file__).parents[2]
PAGE = "book/laboratory.html"
PATIENCE = 120_000  # milliseconds, for a machine that is busy with other tests


def load(path):
    spec = importlib.util.spec_from_file_location(f"laboratory_{Path(path).stem}", ROOT / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


experiment = load("book/_laboratory/experiment.py")
extension = load("extensions/laboratory.py")
fetcher = load("tools/fetch_runtime.py")
PRESETS, LIMITS = experiment.SETTINGS["presets"], experiment.SETTINGS["limits"]


def native(setup, time=None):
    return json.loads(experiment.answer(json.dumps({"setup": setup, "time": time})))


def drawn(points, width=5, seed=0):
    return {"points": points, "width": width, "seed": seed, "pencil": None}


# The Python


def test_the_pencil_presets_are_the_books_example():
    for name, run, limit in ("pencil", "line", math.sqrt(6)), ("slide", "slide", 1):
        _, X, y = nb.datasets.pencil(run)
        assert PRESETS[name]["points"] == np.column_stack([X[:, 0], y]).tolist()
        assert native(PRESETS[name])["course"]["limit"] == pytest.approx(limit)
    start = native(PRESETS["pencil"], 0)["picture"]
    assert start["eigenvalues"] == pytest.approx([3, 2, 0])
    assert [fitted for _, (_, fitted) in start["misses"]] == pytest.approx([7, 5, 3])
    end = native(PRESETS["slide"])
    assert [kink["at"][0] for kink in end["picture"]["kinks"] if kink["sliding"]] == [0]
    assert end["picture"]["news"] == "Event 2 of 2: neuron 2 is caught on point 2."
    assert "A kink is caught on point 2." in end["verdict"]["detail"]


@pytest.mark.parametrize("seed", range(24))
def test_what_is_drawn_adds_up(seed):
    rng = np.random.default_rng(seed)
    grid = rng.choice([1, 4, 100])  # on a coarse one, inputs coincide and points line up
    points = (rng.integers(-grid, grid + 1, (rng.integers(1, 8), 2)) / grid).tolist()
    setup = drawn(points, int(rng.integers(1, 12)), seed)
    for time in 0, 3, None:
        _, course, picture = native(setup, time).values()
        corners, heights = np.transpose(picture["curve"])
        curve = partial(np.interp, xp=corners, fp=heights)
        inputs, targets = np.transpose(points)
        assert np.linalg.norm(curve(inputs) - targets) == pytest.approx(picture["error"], abs=1e-6)
        between = rng.uniform(-1.1, 1.1, 20)
        terms = [np.interp(between, *np.transpose(line)) for _, line in picture["neurons"]]
        assert np.sum(terms, axis=0) == pytest.approx(curve(between), abs=1e-8)
    assert course["limit"] == pytest.approx(picture["error"], abs=1e-6)
    assert np.all(np.diff(course["errors"]) < 1e-6)
    assert np.all(np.array(course["floors"]) < np.array(course["errors"]) + 1e-6)
    assert course["errors"][-1] - course["limit"] <= 0.01 * course["errors"][0]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        (drawn([]), "Nothing to fit"),
        (drawn([[0.3, 1]], width=20), "Ends at zero error"),
        (drawn([[0, 0]]), "Ends at zero error"),
        (drawn([[0.5, 1], [0.5, 1]], width=20), "Ends at zero error"),
        (drawn([[0.5, 1], [0.5, -1]], width=20), "least possible error, 1.41"),
        (drawn([[0.5, 1], [0.500001, -1]], width=20), "least possible error, 1.41"),
        (PRESETS["pencil"] | {"points": [[-1, -1], [1, -1]]}, "Every neuron is off"),
    ],
)
def test_degenerate_points_get_a_plain_verdict(setup, words):
    assert words in " ".join(native(setup)["verdict"].values())


def test_a_run_that_gives_up_says_so_and_claims_no_limit(monkeypatch):
    monkeypatch.setattr(experiment, "MAX_EVENTS", 3)
    run = experiment.preset("wide")
    assert "gave up" in run.verdict.headline and "at most 3 events" in run.verdict.detail
    assert run.course["limit"] is None
    assert run.course["times"][-1] == run.picture(math.inf)["time"] == run.end.time


@pytest.mark.parametrize(
    "setup",
    [
        drawn([[0, 0]] * (LIMITS["points"] + 1)),
        drawn([[0, 0]], width=10**9),
        drawn([[2, 0]]),
        drawn([[0, math.nan]]),
    ],
)
def test_python_keeps_the_limits_too(setup):
    with pytest.raises(ValueError, match="limit for"):
        native(setup)


# The runtime and the build


def test_a_download_with_another_checksum_is_refused_and_nothing_is_lost(tmp_path, monkeypatch):
    def deliver_something_else(*command, task):
        (Path(command[-2]) / "package.tgz").write_text("not the pinned file")

    monkeypatch.setattr(fetcher, "run", deliver_something_else)
    (tmp_path / "contents.json").write_text("an older runtime")
    with pytest.raises(SystemExit, match="checksum"):
        fetcher.fetch(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["an older runtime"]


def test_without_npm_the_fetch_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"npm is missing\. Install Node"):
        fetcher.fetch(tmp_path)


@pytest.fixture(scope="module")
def book(small_book):
    pages = {"front": "# Front", "book/laboratory": "# To come"}
    book = small_book(pages, "chapters:\n- file: book/laboratory")
    # Without the rest of the book, its links to chapters and to the glossary lead nowhere.
    text = (ROOT / "book/laboratory.md").read_text(encoding="utf-8").replace("{term}", "")
    text = re.sub(r"\]\([\w/]+\.md\)", "](../front.md)", text)
    (book.folder / "book/laboratory.md").write_text(text, encoding="utf-8")
    built, log = book.build()
    assert built, log
    return book


def test_a_rebuild_replaces_the_sites_python_though_no_page_changed(book):
    archive = book.folder / "_build/html/_static/laboratory/package.zip"
    with zipfile.ZipFile(archive, "w") as stale:
        stale.writestr("ntkbook/gone.py", "")
    built, log = book.build()
    assert built, log
    with zipfile.ZipFile(archive) as fresh:
        assert "ntkbook/gone.py" not in fresh.namelist()
        assert fresh.read("ntkbook/network.py") == (ROOT / "ntkbook/network.py").read_bytes()


def test_other_pages_load_nothing_of_the_laboratory(book):
    assert "_static/laboratory" in book.read(f"html/{PAGE}")
    assert "_static/laboratory" not in book.read("html/front.html")


# The page

# Keeps each answer that Python sends, and can hold the answers back.
LISTEN = """
window.answers = [];
window.Worker = class extends Worker {
  set onmessage(receive) {
    super.onmessage = async (event) => {
      await window.held;
      answers.push(event.data.answer);
      receive(event);
    };
  }
};
"""


def copy_of_site(book, folder, runtime):
    shutil.copytree(book.folder / "_build/html", folder, dirs_exist_ok=True)
    extension.install(folder / "_static/laboratory", runtime)
    return folder


@pytest.fixture(scope="module")
def live_site(book, need, tmp_path_factory):
    need((fetcher.RUNTIME / "contents.json").exists(), "the laboratory needs `make runtime` first")
    return copy_of_site(book, tmp_path_factory.mktemp("live"), fetcher.RUNTIME)


@pytest.fixture(scope="module")
def address(serving, live_site):
    """Stands in for the whole site's address, which `visit` would otherwise open."""
    with serving(live_site) as address:
        yield address


def settled(page):
    page.wait_for_selector(".lab[aria-busy=false]", timeout=PATIENCE)
    return page.evaluate("window.answers?.at(-1)")


def choose(page, preset):
    page.get_by_role("button", name=preset, exact=True).click()
    return settled(page)


@pytest.fixture(scope="module")
def running(new_visit):
    visit = new_visit(has_touch=True)
    visit.page.add_init_script(LISTEN)
    settled(visit(PAGE))
    return visit


@pytest.fixture
def page(running):
    """The laboratory on its narrow preset. The tests share one, since Python is slow to start."""
    running.page.set_viewport_size({"width": 1280, "height": 1000})
    running.problems.clear()
    choose(running.page, "narrow")
    yield running.page
    assert not running.problems


def shown(page, name):
    return page.locator(f"[data-shows={name}]").inner_text()


def points_of(page):
    titles = [point.get_attribute("title") for point in page.locator(".lab-points button").all()]
    numbers = (re.findall(r"(?:input|target) ([-\d.]+)", t.replace("−", "-")) for t in titles)
    return [[float(number) for number in pair] for pair in numbers]


def centre(element):
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def assert_agrees(page, setup, time=None):
    """Compare the browser's last answer, and the numbers on the page, with native Python's."""
    found, wanted = settled(page), native(setup, time)
    assert found["verdict"] == wanted["verdict"]
    assert found["course"]["events"] == pytest.approx(wanted["course"]["events"], rel=1e-5)
    for part, names in {
        "course": ("errors", "floors", "limit", "last_curve"),
        "picture": ("error", "floor", "eigenvalues", "curve", "misses"),
    }.items():
        for name in names:
            np.testing.assert_allclose(found[part][name], wanted[part][name], rtol=1e-5, atol=1e-6)
    assert page.locator(".lab-headline").inner_text() == wanted["verdict"]["headline"]
    for name in "error", "floor":
        assert float(shown(page, name)) == pytest.approx(wanted["picture"][name], rel=0.006)
    assert page.locator(".lab .kink").count() == len(wanted["picture"]["kinks"])
    bars = np.count_nonzero(wanted["picture"]["eigenvalues"])
    assert page.locator(".lab-spectrum rect").count() == bars


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_agrees_with_native_python(page, name):
    choose(page, name)
    assert_agrees(page, PRESETS[name])
    story = page.locator(".lab-story p:visible")
    expect(story).to_contain_text(name.title())
    expect(story.get_by_role("link")).to_contain_text("Chapter")
    for position in "0", "70":
        page.get_by_role("slider", name="Time").fill(position)
        time = settled(page)["picture"]["time"]
        assert (time == 0) == (position == "0")
        assert_agrees(page, PRESETS[name], time)


def test_the_mouse_drags_adds_and_removes(page):
    before = points_of(page)
    x, y = centre(page.get_by_role("button", name="Point 4:"))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 20, y + 60, steps=10)
    page.mouse.up()
    moved = points_of(page)
    assert moved[3][0] > before[3][0] and moved[3][1] < before[3][1]
    assert moved[:3] + moved[4:] == before[:3] + before[4:]
    assert centre(page.get_by_role("button", name="Point 4:")) == pytest.approx(
        (x + 20, y + 60), abs=3
    )
    assert_agrees(page, drawn(moved, width=4))
    expect(page.locator(".lab-story p:visible")).to_contain_text("Your own")

    page.mouse.click(x, y + 130)
    assert len(points_of(page)) == 7 and points_of(page)[6][0] == before[3][0]
    page.get_by_role("button", name="Remove point 7").click()
    assert points_of(page) == moved


def test_the_mouse_moves_time_along_the_errors_chart(page):
    x, y = map(round, centre(page.locator(".lab-errors")))  # a click has whole pixels
    page.mouse.click(x, y)
    middle = settled(page)["picture"]["time"]
    page.mouse.down()
    page.mouse.move(x - 40, y, steps=4)
    earlier = settled(page)["picture"]["time"]
    page.mouse.up()
    page.mouse.move(x + 40, y)
    assert 0 < settled(page)["picture"]["time"] == earlier < middle


SLOWLY, FLICK = 0.1, 0.008  # seconds between a finger's positions


def swipe(page, path, pace):
    """The events carry their times, so the finger's speed does not depend on the machine's."""
    touch = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
    kinds = ["touchStart", *["touchMove"] * (len(path) - 1), "touchEnd"]
    places = [*([{"x": x, "y": y}] for x, y in path), []]
    start = page.evaluate("Date.now() / 1000")
    for step, (kind, place) in enumerate(zip(kinds, places, strict=True)):
        touch({"type": kind, "touchPoints": place, "timestamp": start + step * pace})
        page.wait_for_timeout(1000 * pace)


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    choose(page, "narrow")
    return page


@pytest.mark.parametrize("pace", [SLOWLY, FLICK])
def test_a_finger_drags_and_adds_on_a_phone(phone, pace):
    before, (x, y) = points_of(phone), centre(phone.get_by_role("button", name="Point 2:"))
    scrolled = phone.evaluate("scrollY")
    swipe(phone, [(x, y), (x, y - 25), (x, y - 50)], pace)
    assert points_of(phone)[1][1] > before[1][1] + 0.5 and phone.evaluate("scrollY") == scrolled
    phone.touchscreen.tap(x + 60, y + 40)
    expect(phone.locator(".lab-points button")).to_have_count(7)
    assert_agrees(phone, drawn(points_of(phone), width=4))
    assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_tap_counts_just_after_a_flick_through_time(phone):
    x, y = centre(phone.locator(".lab-errors"))
    swipe(phone, [(x, y), (x - 25, y + 1), (x - 50, y + 2)], FLICK)
    expect(phone.locator("[data-shows=time]")).not_to_have_text("∞")
    phone.get_by_role("button", name="Add a point").tap()
    expect(phone.locator(".lab-points button")).to_have_count(7)


@pytest.mark.parametrize("chart", [".lab-errors", ".lab-fit"])
def test_a_finger_scrolls_past_a_chart_and_changes_nothing(phone, chart):
    x, y = centre(phone.locator(chart))
    before, scrolled = settled(phone), phone.evaluate("scrollY")
    swipe(phone, [(x, y + 50), (x + 3, y + 50), (x + 4, y + 10), (x + 4, y - 30)], SLOWLY)
    phone.wait_for_function(f"scrollY > {scrolled}")
    assert settled(phone) == before


def test_the_keyboard_does_everything(page):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(name):
        for _ in range(25):
            press("Tab")
            if page.evaluate("document.activeElement.name") == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    tab_to("add")
    press("Enter", "ArrowUp", "ArrowUp", "Shift+ArrowUp", "Shift+Tab", "Delete")
    points = points_of(page)
    assert points[:5] == PRESETS["narrow"]["points"][:5] and points[5][1] == 0.11
    tab_to("width")
    press("ArrowRight", "Tab", "ArrowUp", "Tab", "Enter")
    assert_agrees(page, drawn(points, width=5, seed=2))
    press(*["Shift+Tab"] * 3, "Home", "Shift+Tab", "Enter")
    first_event = settled(page)["course"]["events"][0]
    assert settled(page)["picture"]["time"] == first_event
    assert shown(page, "news").startswith("Event 1 of")


def test_play_runs_from_the_start_and_can_be_paused(page):
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("answers.at(-1).picture.time > 0")
    page.get_by_role("button", name="Pause").click()
    time = settled(page)["picture"]["time"]
    page.wait_for_timeout(200)
    assert_agrees(page, PRESETS["narrow"], time)


def test_of_many_quick_changes_the_last_one_wins_and_the_rest_are_not_solved(page):
    page.evaluate("answers.length = 0; window.held = new Promise(go => window.release = go); 0")
    for name in "wide", "lucky", "pencil", "unlucky":
        page.get_by_role("button", name=name, exact=True).click()
    page.evaluate("release()")
    assert_agrees(page, PRESETS["unlucky"])
    assert page.evaluate("answers.length") == 2


def test_points_can_run_out_and_fill_up(page):
    for _ in PRESETS["narrow"]["points"]:
        page.locator("[name=remove]").click()
    settled(page)
    expect(page.locator(".lab-headline")).to_have_text("Nothing to fit yet")
    expect(page.locator(".lab .curve")).to_have_count(0)
    for _ in range(LIMITS["points"]):
        page.locator("[name=add]").dispatch_event("click")
    expect(page.locator("[name=add]")).to_be_disabled()
    page.locator(".lab-fit").click(position={"x": 100, "y": 30})
    assert len(settled(page)["picture"]["misses"]) == LIMITS["points"]


@pytest.mark.parametrize("preset", ["lucky", "slide"])
def test_a_copied_link_opens_the_same_run(page, visit, preset):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    choose(page, preset)
    page.get_by_role("button", name="Point 2:").press("ArrowLeft")
    settled(page)
    page.get_by_role("button", name="Previous event").click()
    sent = settled(page)
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("[name=share]")).to_have_text("Copied")
    link = page.evaluate("navigator.clipboard.readText()")
    expect(page).to_have_url(link)
    visit.page.add_init_script(LISTEN)
    assert settled(visit(link.removeprefix(f"{visit.address}/"))) == sent


def test_the_addresses_that_the_page_suggests_are_understood(page):
    queries = [code for code in page.locator("article code").all_inner_texts() if code[0] == "?"]
    assert [read_query(page, query) for query in queries] == [
        {"setup": PRESETS["slide"], "time": 6},
        {"setup": drawn([[-0.5, 1], [0.5, 0]], width=4, seed=7), "time": math.inf},
    ]


def read_query(page, query):
    return page.evaluate(
        """async ([query, settings]) => {
            const { fromQuery } = await import("../_static/laboratory/address.js");
            try { return fromQuery(query, settings); } catch (error) { return String(error); }
        }""",
        [query, experiment.SETTINGS],
    )


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("width=1000000000", "width must lie between 1 and 100"),
        ("width=0", "width must lie"),
        ("width=2.5", "whole number"),
        ("seed=-1", "seed must lie"),
        ("seed=", "seed must lie"),
        ("t=NaN", "time must lie"),
        ("points=" + "0_0," * 50_000, "over 20 points"),
        ("points=0_1e999", "targets must lie"),
        ("points=0_0_0", "input_target"),
        ("preset=constructor", "preset must be one of wide"),
        ("pencil=escape", "pencil start must be one of"),
    ],
    ids=lambda text: text[:18],
)
def test_a_link_past_the_limits_is_refused_with_its_cause(running, query, cause):
    assert re.match(f"RangeError: .*{cause}", read_query(running.page, query))


def test_a_links_text_never_becomes_part_of_the_page(visit):
    markup = quote("<b id=intruder>hello</b>")
    page = visit(f"{PAGE}?preset={markup}&points={markup}")
    expect(page.get_by_role("alert")).to_contain_text("This link cannot be opened")
    settled(page)
    expect(page.locator(".lab-headline")).to_have_text("Ends at zero error")
    assert page.locator("#intruder").count() == 0


def test_the_licences_are_served_with_the_runtime(page):
    text = page.request.get(page.locator(".lab-credit a").get_attribute("href")).text()
    for name in "Mozilla Public License", "PYTHON SOFTWARE FOUNDATION", "NumPy Dev", "lazy_loader":
        assert name in text


def assert_still(page):
    expect(page.locator(".tag_lab-still img")).to_be_visible()
    expect(page.locator("div.lab-still")).to_contain_text("make serve", use_inner_text=True)
    expect(page.locator(".lab-grid")).to_be_hidden()


def test_the_still_picture_gives_way_to_the_panel(page):
    expect(page.locator(".tag_lab-still img")).to_be_hidden()
    expect(page.locator("div.lab-still")).to_be_hidden()


def test_without_the_runtime_the_page_is_a_still_picture(serving, book, new_visit, tmp_path):
    with serving(copy_of_site(book, tmp_path, tmp_path / "no runtime")) as address:
        visit = new_visit(address=address)
        with visit.page.expect_response("**/contents.json"):
            visit(PAGE)
        assert_still(visit.page)
    assert not visit.problems


def test_from_disk_the_page_is_a_still_picture(live_site, new_visit):
    visit = new_visit(address=live_site.as_uri())
    assert_still(visit(PAGE))
    assert not visit.problems


def test_a_runtime_that_fails_leaves_the_still_picture_and_says_so(
    serving, book, new_visit, tmp_path
):
    (runtime := tmp_path / "runtime").mkdir()
    (runtime / "contents.json").write_text('{"folder": "lost"}')
    with serving(copy_of_site(book, tmp_path / "site", runtime)) as address:
        page = new_visit(address=address)(PAGE)
        expect(page.get_by_role("alert")).to_contain_text("Python did not start", timeout=PATIENCE)
        assert_still(page)


def test_the_whole_site_has_a_live_laboratory(serving, site, need, new_visit):
    contents = site / "_static/laboratory/runtime/contents.json"
    need(json.loads(contents.read_text()), "the site needs `make runtime` before `make book`")
    with serving(site) as address:
        visit = new_visit(address=address)
        settled(visit(f"{PAGE}?preset=slide"))
        expect(visit.page.locator(".lab-headline")).to_contain_text("local minimum, error 1")
    assert not visit.problems
