"""The works that a notebook cites, as plain text."""

from collections.abc import Iterable
from functools import cache

from pybtex.backends.plaintext import Backend
from pybtex.database import Entry, Person, parse_file
from pybtex.richtext import Text

from .contents import ROOT

_TEXT = Backend()  # finding it by name would search every installed package, at each call


def short(key: str) -> str:
    """Return the authors and the year, as in "Du and Lee (2018)"."""
    entry = _bibliography()[key]
    authors = [_surname(person) for person in entry.persons["author"]]
    who = " and ".join(authors) if len(authors) < 3 else f"{authors[0]} et al."
    return who + (f" ({entry.fields['year']})" if "year" in entry.fields else "")


def listed(keys: Iterable[str]) -> str:
    """Return a Markdown list of these works in full."""
    lines = []
    for entry in (_bibliography()[key] for key in keys):
        people = [" ".join([*p.first_names, _surname(p)]) for p in entry.persons["author"]]
        fields = map(
            entry.fields.get, ("title", "journal", "booktitle", "publisher", "note", "year")
        )
        lines.append(f"- {_plain('. '.join(filter(None, [', '.join(people), *fields])))}.")
    return "\n".join(lines)


def _surname(person: Person) -> str:
    return _plain(" ".join(person.prelast_names + person.last_names))


def _plain(latex: str) -> str:
    return Text.from_latex(latex).render(_TEXT)


@cache
def _bibliography() -> dict[str, Entry]:
    return dict(parse_file(str(ROOT / "book" / "references.bib"), encoding="utf-8").entries)
