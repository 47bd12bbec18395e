"""A table as CSV, as LaTeX and as lines of text. A user's text stays text in each."""

import re
import textwrap
import unicodedata
from collections.abc import Callable
from typing import Any

import pandas as pd

from parl_apps.report.statistics import Estimate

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
# LaTeX sets \@nodocument to \relax once a document has begun.
_OPENING = r"""% Use it with \input, or compile it alone. It uses booktabs and graphicx if loaded.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\aftertable{}\else
\documentclass{article}\usepackage{booktabs,graphicx}\usepackage[landscape,margin=1cm]{geometry}
\begin{document}\pagestyle{empty}\def\aftertable{\end{document}}\fi
\begingroup
\ifdefined\toprule\else\let\toprule\hline\let\midrule\hline\let\bottomrule\hline\fi
\def\fitted{\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\box0}}\fi\fi
\usebox0}%
"""
_LINES_ON_A_PAGE = 40


def _written(table: pd.DataFrame, write: Callable[[Any], str]) -> pd.DataFrame:
    """Headings too, since an algorithm's label may be one."""
    return table.map(write).rename(columns=write)


def _text_cell(value: Any) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.1f}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)


class Best(str):
    """The text of a row's best cell."""


def as_lines(table: pd.DataFrame) -> list[list[str]]:
    """The headings, then the rows."""
    rows = [[(Best if _is_best(cell) else str)(_text_cell(cell)) for cell in row] for row in table.to_numpy()]
    return [list(table.columns), *rows]


def _is_best(value: Any) -> bool:
    return isinstance(value, Estimate) and value.is_best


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
    text = _text_cell(value).replace("%", r"\%").replace("-", "$-$").replace("±", r"$\pm$")
    return re.sub(r"[^ ;]+", r"\\textbf{\\boldmath \g<0>}", text, count=1) if _is_best(value) else text


def _heading(name: str) -> str:
    """A long label takes several lines, so that it does not set its column's width."""
    lines = [_latex_cell(line) for line in textwrap.wrap(name, 24, break_long_words=False)]
    return r"\shortstack[l]{" + r"\\".join(lines) + "}" if len(lines) > 1 else _latex_cell(name)


def as_latex(table: pd.DataFrame) -> str:
    """It needs no package. A long table comes in parts, since a tabular cannot go on to another page."""
    columns = "".join("p{24em}" if name == "certified" else "l" for name in table)
    cells, n_rows = table.map(_latex_cell), _LINES_ON_A_PAGE // (6 if "p" in columns else 1)
    cells.columns = [_heading(name) for name in table]
    parts = (
        cells[start : start + n_rows].to_latex(index=False, column_format=columns).rstrip()
        for start in range(0, len(cells), n_rows)
    )
    body = "\\par\\medskip\n".join(f"\\noindent\\sbox0{{%\n{part}}}\\fitted\n" for part in parts)
    return _OPENING + _OR_CODE * (r"\unicodeor" in body) + body + "\\endgroup\\aftertable\n"
