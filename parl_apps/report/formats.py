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
# pdfLaTeX has Greek only in formulas, and there lacks the letters that look like Latin ones.
_IN_FORMULAS = {
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο−", "ABEZHIKMNOPTXo-", strict=True)),  # noqa: RUF001
    **{"ς": r"\varsigma", "ϵ": r"\epsilon", "ϕ": r"\phi", "∆": r"\Delta", "∞": r"\infty"},
    **{"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx"},
}
_IN_ITS_FONTS = re.compile(r"(?![«»ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲųſ])[ -~¡-ſ–—‘’“”…←→]")  # noqa: RUF001
_OR_CODE = r"\providecommand{\unicodeor}[2]{\ifdefined\Umathcode#1\else[U+#2]\fi}%" + "\n"
"""For any other character: itself under XeLaTeX and LuaLaTeX, and its code point under pdfLaTeX."""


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
    if character in _IN_FORMULAS:
        return f"${_IN_FORMULAS[character]}$"
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        if "\u0391" <= character <= "ω":
            return f"$\\{name if greek[1] == 'SMALL' else name.title()}$"
    if not character.isprintable():
        return " "
    if _IN_ITS_FONTS.fullmatch(character):
        return _LATEX.get(character, character)
    return rf"\unicodeor{{{character}}}{{{ord(character):04X}}}"


def needs_unicode(text: str) -> bool:
    return r"\unicodeor" in _latex_cell(text)


def _latex_cell(value: Any) -> str:
    """pandas's own escaping leaves out Greek, brackets and dashes."""
    if isinstance(value, str) or pd.isna(value):
        text = unicodedata.normalize("NFC", _text_cell(value))
        return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, text)))
    return _text_cell(value).replace("%", r"\%").replace("-", "$-$")


def as_latex(table: pd.DataFrame) -> str:
    tabular = _written(table, _latex_cell).to_latex(index=False)
    return "% Needs \\usepackage{booktabs}.\n" + _OR_CODE * (r"\unicodeor" in tabular) + tabular
