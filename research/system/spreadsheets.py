"""Tables as CSV, in which a text stays a text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable
from math import isfinite
from typing import Any


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """The rows as CSV. None, NaN and infinity leave their cell empty."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    if isinstance(value, str) and _reads_as_formula(value):
        return f"'{value}"
    return value


def _reads_as_formula(text: str) -> bool:
    """Tells whether a spreadsheet would read a text as a formula.

    A negative number and a lone dash are harmless.
    """
    if text == "-" or text.lstrip("-").replace(".", "", 1).isdigit():
        return False
    return text.lstrip().startswith(("=", "+", "-", "@"))
