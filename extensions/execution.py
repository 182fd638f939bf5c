"""Execute several chapters at once, and only those whose code or package has changed.

MyST-NB can quote values with `{eval}` only while it runs a chapter, one chapter at a time. So we
run the cells and the quoted expressions before Sphinx reads anything, keep the outputs, and give
MyST-NB a client that plays them back. joblib's workers need no `fork`, and stop on Ctrl-C.
The exported notebooks take their outputs from the same files, in `_build/executed`.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import myst_nb.sphinx_
import nbformat
from myst_nb.core.config import NbParserConfig
from myst_nb.core.execute.base import NotebookClientBase
from myst_nb.core.read import create_nb_reader
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.errors import SphinxError
from sphinx.util import logging

ROOT = Path(__file__).resolve().parents[1]
MOST_AT_ONCE = 4  # a chapter may need a gigabyte; further cores go to the chapters' own sweeps
CORE_LIMITS = ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
KERNEL_STARTS = 3  # a kernel dies at once if another process takes one of its ports first
KERNEL_TAGS = ("skip-execution", "raises-exception")
EVAL = re.compile(r"\{eval\}`([^`]+)`")

logger = logging.getLogger(__name__)


class ChapterError(SphinxError):
    category = "Execution failed"


def _inputs(source: Path) -> list[Path]:
    """Return the other files that decide a page's outputs. Page `x` may have its own in `_x`."""
    folders = ROOT / "ntkbook", source.with_name(f"_{source.stem}")
    files = (path for folder in folders for path in folder.rglob("*.*"))
    return [*sorted(p for p in files if "__pycache__" not in p.parts), ROOT / "requirements.lock"]


def note_inputs(app: Sphinx, page: str, source: list[str]) -> None:
    for path in _inputs(Path(app.env.doc2path(page))):
        app.env.note_dependency(str(path))


def script(chapter: NotebookNode) -> NotebookNode:
    """Return the chapter's code cells, each followed by the expressions quoted before the next."""
    cells = []
    for cell in chapter.cells:
        prose = [cell.source]
        if cell.cell_type == "code":
            tags = [tag for tag in cell.metadata.get("tags", []) if tag in KERNEL_TAGS]
            cells.append(nbformat.v4.new_code_cell(cell.source, metadata={"tags": tags}))
            prose = list(_strings(cell.metadata))  # such as a figure's caption
        for expression in EVAL.findall("\n".join(prose)):
            # MyST-NB reports an expression that fails, with its line.
            quoted = {"tags": ["raises-exception"], "quoted": True}
            cells.append(nbformat.v4.new_code_cell(_one_line(expression), metadata=quoted))
    return nbformat.v4.new_notebook(
        cells=cells, metadata={"kernelspec": chapter.metadata.kernelspec}
    )


def _strings(options: dict[str, Any]) -> Iterator[str]:
    for value in options.values():
        yield from _strings(value) if isinstance(value, dict) else [str(value)]


def _one_line(expression: str) -> str:
    return re.sub(r"\s*\n\s*", " ", expression).strip()


def _record_path(app: Sphinx, page: str) -> Path:
    """Return where a page's outputs are kept, for the site and the PDF alike."""
    return Path(app.doctreedir).parent / "executed" / f"{page}.ipynb"


def _outdated(app: Sphinx, pages: list[str]) -> Iterator[tuple[str, NotebookNode]]:
    """Yield the script of each chapter whose kept outputs came from other code."""
    env: Any = app.env
    for page in pages:
        path = env.doc2path(page)
        source = [Path(path).read_text(encoding="utf-8")]
        env.temp_data["docname"] = page
        app.emit("source-read", page, source)  # other extensions may drop cells here
        env.temp_data.clear()
        if reader := create_nb_reader(path, env.myst_config, env.mystnb_config, source[0]):
            wanted = script(reader.read(source[0]))
            code = repr([(cell.source, cell.metadata) for cell in wanted.cells]).encode()
            files = b"".join(file.read_bytes() for file in _inputs(Path(path)))
            wanted.metadata.inputs = hashlib.sha256(code + files).hexdigest()
            kept = _record_path(app, page)
            if not kept.exists() or _read(kept).metadata.inputs != wanted.metadata.inputs:
                yield page, wanted


def _read(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def _execute(
    page: str, notebook: NotebookNode, folder: Path, kept: Path, cores: int, timeout: int
) -> tuple[str, float, str]:
    """Run a script and keep it. Return its page, the seconds taken, and the error if any."""
    start = time.perf_counter()
    environment = os.environ | dict.fromkeys(CORE_LIMITS, str(cores)) | {"TQDM_DISABLE": "1"}
    for starts_left in reversed(range(KERNEL_STARTS)):
        client = NotebookClient(notebook, timeout=timeout, record_timing=False)
        try:
            client.execute(cwd=str(folder), env=environment)
            break
        except (CellExecutionError, CellTimeoutError, RuntimeError) as error:
            if client.code_cells_executed or not starts_left:
                return page, time.perf_counter() - start, str(error)
    kept.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, kept.with_suffix(".part"))
    kept.with_suffix(".part").replace(kept)  # so an interrupted build leaves no half of a file
    return page, time.perf_counter() - start, ""


def execute_chapters(app: Sphinx, env: BuildEnvironment, pages: list[str]) -> None:
    """Run every outdated chapter, and then fail if any did. The others' outputs are kept."""
    # The first chapters are the quickest, so starting from the last leaves no core idle for long.
    reading_order = list(getattr(app.config, "external_site_map", None) or [])
    last_first = [page for page in reversed(reading_order) if page in pages]
    jobs = list(_outdated(app, last_first + [page for page in pages if page not in last_first]))
    # The others have compiled the package's loops by the time that the long chapters need them.
    alone = app.config.chapters_run_alone
    failed = _execute_all(app, [job for job in jobs if job[0] not in alone], MOST_AT_ONCE)
    failed += _execute_all(app, [job for job in jobs if job[0] in alone], 1)
    if failed:
        raise ChapterError(f"a cell failed in {', '.join(failed)}. The tracebacks are above.")


def _execute_all(app: Sphinx, jobs: list[tuple[str, NotebookNode]], most_at_once: int) -> list[str]:
    """Run the scripts, with the cores shared among those that run at once. Return which failed."""
    if not jobs:
        return []
    at_once = min(joblib.cpu_count(), most_at_once, len(jobs))
    logger.info("executing %d chapters, %d at a time", len(jobs), at_once)
    limits = joblib.cpu_count() // at_once, app.config.nb_execution_timeout
    runs = (
        joblib.delayed(_execute)(
            page, notebook, Path(app.env.doc2path(page)).parent, _record_path(app, page), *limits
        )
        for page, notebook in jobs
    )
    pool = joblib.Parallel(at_once, batch_size=1, return_as="generator_unordered")
    failed = []
    for page, seconds, error in pool(runs):
        logger.info("%s: %s %.0f s", page, "FAILED after" if error else "executed in", seconds)
        if error:
            logger.info("%s", error)  # at once, while the others still run
            failed.append(page)
    return failed


class Playback(NotebookClientBase):
    """Answers MyST-NB's requests for outputs from the kept script."""

    def __init__(
        self, app: Sphinx, chapter: NotebookNode, path: str, config: NbParserConfig, *rest: Any
    ) -> None:
        super().__init__(chapter, Path(path), config, logger=rest[0])
        record = _read(_record_path(app, app.env.docname))
        if [cell.source for cell in record.cells] != [
            cell.source for cell in script(chapter).cells
        ]:
            raise ChapterError(f"{app.env.docname} changed during the build. Build again.")
        chapter.metadata.language_info = record.metadata.language_info
        code = (index for index, cell in enumerate(chapter.cells) if cell.cell_type == "code")
        self._values, self._last_cell, last_shown = {}, -1, -1
        for cell in record.cells:
            if cell.metadata.get("quoted"):
                self._values[last_shown, cell.source] = cell.outputs
            else:
                index = next(code)
                chapter.cells[index].outputs = cell.outputs
                # MyST-NB never asks for the outputs of a cell that is empty or removed.
                if cell.source.strip() and "remove-cell" not in chapter.cells[index].metadata.get(
                    "tags", []
                ):
                    last_shown = index

    def code_cell_outputs(self, cell_index: int) -> tuple[int | None, list[NotebookNode]]:
        self._last_cell = cell_index
        return super().code_cell_outputs(cell_index)

    def eval_variable(self, name: str) -> list[NotebookNode]:
        return self._values[self._last_cell, _one_line(name)]


def setup(app: Sphinx) -> dict[str, Any]:
    myst_nb.sphinx_.create_client = partial(Playback, app)  # type: ignore[assignment]
    app.add_config_value("chapters_run_alone", [], "")
    app.connect("source-read", note_inputs)
    app.connect("env-before-read-docs", execute_chapters)
    return {"parallel_read_safe": True}
