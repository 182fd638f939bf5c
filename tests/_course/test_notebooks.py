import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from ntkbook._course import cli, contents, exercises, notebooks, results

EVERYTHING = [contents.OPENING, *contents.chapters()]
FIRST, SECOND, THIRD = contents.chapters()[:3]
SMALL = """# A title

```{code-cell} ipython3
x = 1
```

At first $\\frac{x}{2}$ is "{eval}`f"{x / 2:.1f}"`".

A plain paragraph.

```{code-cell} ipython3
x += 2
```

Then it is {eval}`f"{x / 2:.1f}"`.
"""


@pytest.mark.parametrize("chapter", EVERYTHING, ids=lambda c: c.filename)
def test_no_myst_is_left(chapter):
    notebook = notebooks.convert(chapter)
    nbformat.validate(notebook)
    for cell in notebook.cells:
        texts = [cell.source]
        if cell.cell_type == "code":
            compile(cell.source, chapter.filename, "exec")
            texts = [output.get("data", {}).get("text/markdown", "") for output in cell.outputs]
        for text in texts:
            assert not re.search(r"```\{|\{[\w:]+\}`|^:\w+:|\.md[)#]|\$\$ \(", text, re.M)
            assert not any("\n>" in m[0] for m in re.finditer(r"(\$+)[^$]+\1", text))
            assert re.sub(r"\\\$", "", text).count("$") % 2 == 0, text
            links = re.findall(r"\]\((\S+\.ipynb)\)", text)
            assert set(links) <= {c.filename for c in EVERYTHING}


@pytest.mark.parametrize("chapter", contents.chapters(), ids=lambda c: c.filename)
def test_students_get_checks_and_room_to_answer_but_no_solution_or_test(chapter):
    cells = exercises.read_chapter(chapter.text).cells
    student = [cell.source for cell in notebooks.convert(chapter, student=True).cells]
    text, spans = "\n".join(student), list(exercises.solutions(cells))
    assert text.count("### Exercise") == text.count("*Your reasoning") == len(spans)
    assert "#### Solution" not in text
    for span in spans:
        assert exercises.self_check(cells[span]) in text
        assert not [cell.source for cell in cells[span] if cell.source in student]
    tests = [cell for cell in cells if exercises.tagged(cell, "book-check", *exercises.TRIALS)]
    assert tests and not [cell.source for cell in tests if cell.source in student]


def test_the_shown_code_leaves_out_checks_and_other_settings():
    tags = "book-check", "check", "other-settings", "right-answer", "wrong-answer", "hide-input"
    cells = [f"```{{code-cell}} ipython3\n:tags: [{tag}]\n\nx = {tag!r}\n```\n" for tag in tags]
    shown = exercises.shown_code("\n".join([SMALL, *cells]))
    assert shown == ["x = 1", "x += 2", "x = 'hide-input'"]


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "EXECUTED", tmp_path)
    monkeypatch.setattr(contents.Chapter, "text", SMALL)
    return FIRST


def sentences(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.data["text/markdown"] for output in outputs if "data" in output]


def quoted(value):
    result = new_output("execute_result", {"text/plain": f"'{value}'"})
    return new_code_cell('f"{x / 2:.1f}"', outputs=[result], metadata={"quoted": True})


def test_a_sentence_shows_the_builds_number_and_computes_the_readers(small, monkeypatch):
    assert all("[run to compute]" in text for text in sentences(notebooks.convert(small)))

    printed = [new_output("stream", text="from the build")]
    kept = results.EXECUTED / f"{small.page}.ipynb"
    kept.parent.mkdir(parents=True)
    cells = [new_code_cell("x = 1", outputs=printed), quoted(0.5), new_code_cell("x += 2")]
    nbformat.write(new_notebook(cells=[*cells, quoted(1.5)]), kept)
    notebook = notebooks.convert(small)
    assert sentences(notebook) == [r'At first $\frac{x}{2}$ is "0.5".', "Then it is 1.5."]
    _, sentence, *_ = code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert code[0].outputs == printed and sentence.metadata.jupyter.source_hidden

    names = {"x": 9}
    exec(sentence.source.replace("\nMarkdown(", "\nshown = Markdown("), names)
    assert names["shown"].data == r'At first $\frac{x}{2}$ is "4.5".'

    monkeypatch.setattr(contents.Chapter, "text", SMALL.replace("x += 2", "x += 3"))
    assert all("[run to compute]" in text for text in sentences(notebooks.convert(small)))


def test_the_command_writes_what_is_missing_and_says_what_it_left(small, tmp_path, capsys):
    mine = tmp_path / SECOND.filename
    mine.write_text("my work")
    cli.main(["notebooks", str(tmp_path)])
    wrote, left, _ = capsys.readouterr().out.splitlines()
    assert FIRST.filename in wrote and mine.name in left and mine.name not in wrote
    assert sorted(path.name for path in tmp_path.iterdir()) == [c.filename for c in EVERYTHING]

    (tmp_path / THIRD.filename).write_text("given up")
    cli.main(["notebooks", str(tmp_path), "--force", "3"])
    assert mine.read_text() == "my work" and nbformat.read(tmp_path / THIRD.filename, 4).cells

    with pytest.raises(SystemExit):
        cli.main(["notebooks", str(tmp_path), "2", "99", "--force"])
    assert "no chapter 99" in capsys.readouterr().err and mine.read_text() == "my work"


def test_a_failed_export_replaces_nothing(small, tmp_path, monkeypatch, capsys):
    def fill_the_disk(notebook, path):
        Path(path).write_text("{")
        if Path(path).name == SECOND.filename:
            raise OSError("No space left on device")

    for chapter in (FIRST, SECOND):
        (tmp_path / chapter.filename).write_text("my work")
    monkeypatch.setattr(nbformat, "write", fill_the_disk)
    with pytest.raises(SystemExit):
        cli.main(["notebooks", str(tmp_path), "--force"])
    assert "No space left" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my work"] * 2


def test_the_first_notebook_has_the_contents_and_the_notation():
    text = "\n".join(cell.source for cell in notebooks.convert(contents.OPENING).cells)
    assert all(f"[{c.title}]({c.filename})" in text for c in contents.chapters())
    assert "## Notation" in text and "## Glossary" in text
