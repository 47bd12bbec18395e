"""A table as CSV, as LaTeX and as lines of text. A user's text stays text in each."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import pandas as pd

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


def _written(table: pd.DataFrame, write: Callable[[Any], str]) -> pd.DataFrame:
    """Headings too, since an algorithm's label may be one."""
    return table.map(write).rename(columns=write)


def _text_cell(value: Any) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.1f}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)


def as_lines(table: pd.DataFrame) -> list[list[str]]:
    """The headings, then the rows."""
    return [list(table.columns), *table.map(_text_cell).to_numpy().tolist()]


def _csv_cell(value: Any) -> str:
    if isinstance(value, str):  # a spreadsheet would run a folder named `=...` as a formula
        return f"'{value}" if value.startswith(tuple("=+-@\t\r")) else value
    return "" if pd.isna(value) else f"{value:.10g}" if isinstance(value, float) else str(value)


def as_csv(table: pd.DataFrame) -> str:
    return _written(table, _csv_cell).to_csv(index=False, lineterminator="\r\n")


def _latex_character(character: str) -> str:
    """pdfLaTeX has Greek only in formulas, and TD(lambda) is a likely label."""
    greek = re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(character, ""))
    if greek:
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return _LATEX.get(character, character if character.isprintable() else " ")


def _latex_cell(value: Any) -> str:
    """pandas's own escaping leaves out Greek, brackets and dashes."""
    if isinstance(value, str) or pd.isna(value):
        return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, _text_cell(value))))
    return _text_cell(value).replace("%", r"\%").replace("-", "$-$")


def as_latex(table: pd.DataFrame) -> str:
    return "% Needs \\usepackage{booktabs}.\n" + _written(table, _latex_cell).to_latex(index=False)
