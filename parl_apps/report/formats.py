"""Lines of cells as CSV, LaTeX and plain text. A user's text stays text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

Lines = Sequence[Sequence[Any]]
"""The headings, then the rows."""

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these two would be arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
}


class Number(str):
    """A number as it is to be written, which no spreadsheet takes for a formula."""


def _csv_cell(value: Any) -> Any:
    """A spreadsheet would run a folder named `=...` as a formula."""
    return f"'{value}" if type(value) is str and value.startswith(tuple("=+-@\t\r")) else value


def as_csv(lines: Lines) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue()


def _latex_character(character: str) -> str:
    """pdfLaTeX has Greek only in formulas, and TD(lambda) is a likely label."""
    greek = re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(character, ""))
    if greek:
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return _LATEX.get(character, character if character.isprintable() else " ")


def _latex_cell(text: str) -> str:
    if isinstance(text, Number):
        return text.replace("%", r"\%").replace("-", "$-$")
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, text)))


def as_latex(lines: Lines) -> str:
    headings, *rows = (" & ".join(map(_latex_cell, line)) + r" \\" for line in lines)
    opening = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{'l' * len(lines[0])}}}", r"\toprule"]
    return "\n".join([*opening, headings, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def as_text(lines: Lines) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
