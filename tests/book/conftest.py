"""A browser, the built site, and small books built with the real configuration.

Set CHROMIUM if the browser has another name.
"""

import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NTKBOOK_BUILD", ROOT / "_build"))
PAGES = re.findall(r"(?:root|file): (\S+)", (ROOT / "_toc.yml").read_text())
PHONE, DESKTOP = 390, 1280


def _need(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("NTKBOOK_REQUIRE_BROWSER") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def need():
    """Skips a test if a condition fails, or fails it where the browser tests are required."""
    return _need


@pytest.fixture(scope="session")
def pages():
    return PAGES


@pytest.fixture(scope="session")
def build_folder():
    return BUILD


@pytest.fixture(scope="session")
def site():
    _need((BUILD / "html" / "index.html").exists(), "the site's tests need `make book` first")
    return BUILD / "html"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def _serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def serving():
    """A context manager that serves a folder on loopback, and gives its address."""
    return _serving


@pytest.fixture(scope="session")
def address(site):
    with _serving(site) as address:
        yield address


@pytest.fixture(scope="module")  # Playwright holds the event loop, which kernels need later
def browser():
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    _need(path, "the site's tests need Chromium on PATH, or named in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Visit:
    """A first visit to the site, which notes every error and every request to another host."""

    def __init__(self, browser, address, **options):
        self.address, self.problems = address, []
        self.page = page = browser.new_page(**options)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), self.refuse)
        page.on("response", lambda r: r.status >= 400 and self.note(f"{r.status} {r.url}"))
        page.on("pageerror", self.note)
        page.on("console", lambda message: message.type == "error" and self.note(message.text))

    def note(self, problem):
        self.problems.append(f"{self.page.url}: {problem}")

    def refuse(self, route):
        self.note(f"request to {route.request.url}")
        route.abort()

    def __call__(self, path, width=DESKTOP):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto(f"{self.address}/{path}")
        self.page.evaluate("window.MathJax?.startup?.promise")
        return self.page


@pytest.fixture(scope="module")
def new_visit(browser, address):
    return partial(Visit, browser, address=address)


@pytest.fixture
def visit(new_visit):
    visit = new_visit()
    yield visit
    visit.page.close()
    assert not visit.problems


class SmallBook:
    """A book of a few pages in `folder`, with the real book's configuration and extensions."""

    def __init__(self, folder, pages, contents):
        self.folder = folder
        for path in ("extensions", "book/_laboratory", "book/_static", "book/_templates"):
            shutil.copytree(ROOT / path, folder / path, ignore=shutil.ignore_patterns("*.pyc"))
        for path in ("_config.yml", "book/references.bib", "LICENSE", "requirements.lock"):
            shutil.copy(ROOT / path, folder / path)
        (folder / "_toc.yml").write_text(f"format: jb-book\nroot: front\n{contents}")
        for name, text in pages.items():
            self.write(name, text)

    def write(self, name, text):
        if "{code-cell}" in text:
            kernel = "kernelspec: {name: python3, display_name: Python 3}"
            text = f"---\nfile_format: mystnb\n{kernel}\n---\n{text}"
        path = self.folder / f"{name}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def build(self, builder="html"):
        """Build as `make book` does. Return whether that succeeded, and the log."""
        return self.run("-W", "-n", "--keep-going", "--builder", builder, ".")

    def run(self, *arguments):
        command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
        done = subprocess.run(
            [*command, *arguments],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"LATEXMKOPTS": "-halt-on-error"},
        )
        return done.returncode == 0, done.stdout

    def read(self, path):
        return (self.folder / "_build" / path).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def small_book(tmp_path_factory):
    return lambda pages, contents: SmallBook(tmp_path_factory.mktemp("book"), pages, contents)
