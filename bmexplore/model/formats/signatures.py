"""Signatures: tests of whether a file is of some kind. The table `FORMATS` is built from them."""

import re
from collections.abc import Callable

from bmexplore.model.formats.model_file import ModelFile

Signature = Callable[[ModelFile], bool]

#: How far into a file the line that names its form may stand, in characters.
_TOP = 2**20
#: Any number of blank lines and comments at the top of a DIMACS file. `*+` never backtracks.
DIMACS_COMMENTS = r"(?:[ \t]*(?:[cC#%].*)?\n)*+[ \t]*"
_DICT_START = re.compile(
    r"""
    (?: \s | (?:\#|//|```).* )*+    # comments, or the fence of a pasted block
    (?: \w+ \s* = \s* )?            # as in `Q = {...}`
    (?: defaultdict\( [^{\n]* )?    # as Python prints a defaultdict
    \{ (?: [^{}]*: | \s*\}\s*\Z )   # a first key with its colon, or an empty dict
    """,
    re.VERBOSE,
)


def bytes_begin(pattern: bytes) -> Signature:
    """Return the signature of a binary file whose first bytes match `pattern`."""
    expression = re.compile(pattern, re.DOTALL)
    return lambda file: expression.match(file.head) is not None


def text_begins(pattern: str) -> Signature:
    """Return the signature of a text that, after any white space, begins with `pattern`."""
    expression = re.compile(pattern)
    return lambda file: expression.match(file.text[:_TOP].lstrip()) is not None


def top_line_begins(pattern: str) -> Signature:
    """Return the signature of a text in which a line near the top begins with `pattern`."""
    expression = re.compile(rf'^[ \t"]*{pattern}', re.MULTILINE)
    return lambda file: expression.search(file.text[:_TOP]) is not None


def problem_line(kinds: str) -> Signature:
    """Return the signature of a DIMACS file, whose first line after the comments is `p KIND`."""
    expression = re.compile(rf"{DIMACS_COMMENTS}p[ \t]+({kinds})\s", re.IGNORECASE)
    return lambda file: expression.match(file.text) is not None


def json_with_key(key: str) -> Signature:
    """Return the signature of a JSON or Python dict that has the key `key`."""
    expression = re.compile(rf"""["']{key}["']\s*:""")
    return lambda file: is_dict(file) and expression.search(file.text) is not None


def is_dict(file: ModelFile) -> bool:
    """Return whether the text begins as a JSON or Python dict does."""
    return _DICT_START.match(file.text) is not None


def is_list(file: ModelFile) -> bool:
    """Return whether the text is one list or tuple, and not columns with labels such as `[0,1]`."""
    if re.match(r"\s*(\[\s*[\[({]|\(\s*\{)", file.text) is None:
        return False
    return file.text.rstrip().endswith(("]", ")"))
