"""Writing single values for people to read."""

import math
from typing import Any

import pandas as pd


def is_missing(value: Any) -> bool:
    """Return whether a cell of a table is empty, or holds a number that is not finite."""
    if isinstance(value, float):
        return not math.isfinite(value)
    return value is None or value is pd.NA


def as_text(value: Any, digits: int = 7) -> str:
    """Return any cell of a table as one line, with spaces for characters that cannot be printed."""
    if is_missing(value):
        return "-"
    text = f"{value:.{digits}g}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)
