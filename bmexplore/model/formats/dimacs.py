"""What DIMACS graphs and formulas share: lines of words, `c` comments, and the `p` line."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from bmexplore.errors import InputError
from bmexplore.model.formats.model_file import line_fault
from bmexplore.model.listing import require_few_terms, require_few_variables

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


@dataclass(frozen=True, slots=True)
class Line:
    """A line that is neither blank nor a comment. Its words are in lower case."""

    number: int
    words: list[str]

    def fault(self, cause: str) -> InputError:
        """Return an error that quotes this line."""
        return line_fault(self.number, " ".join(self.words), cause)

    def integer(self, word: str) -> int:
        """Return one of this line's words as an integer."""
        if _INTEGER.fullmatch(word) is None:
            raise self.fault(f"{word[:20]!r} should be an integer")
        return int(word)

    def weight(self, word: str) -> float:
        """Return one of this line's words as a finite number."""
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.fault(f"the weight {word[:20]!r} should be a finite number")
        return value


@dataclass(frozen=True)
class Problem:
    """The line `p KIND VARIABLES ITEMS`. The items are edges or clauses."""

    line: Line
    kind: str
    n_variables: int
    n_items: int


def content_lines(text: str) -> Iterator[Line]:
    """Yield the lines that are neither blank nor comments."""
    for number, line in enumerate(text.lower().split("\n"), 1):
        words = line.split()
        if words and not words[0].startswith(("c", "#", "%")):
            yield Line(number, words)


def parse_problem(line: Line) -> Problem:
    """Return what a `p` line states. In WCNF it may end in a fifth word, the top weight."""
    kind = line.words[1] if len(line.words) > 1 else "KIND"
    allowed_lengths = (4, 5) if kind == "wcnf" else (4,)
    counts = line.words[2:4]
    if len(line.words) not in allowed_lengths or not all(word.isdecimal() for word in counts):
        items = "CLAUSES" if kind.endswith("cnf") else "EDGES"
        raise line.fault(f"it should be `p {kind} VARIABLES {items}`")
    problem = Problem(line, kind, line.integer(counts[0]), line.integer(counts[1]))
    require_few_variables(problem.n_variables)
    require_few_terms(problem.n_items)
    return problem
