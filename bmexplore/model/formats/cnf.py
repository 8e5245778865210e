"""DIMACS CNF and WCNF formulas. H is the total weight of the unsatisfied clauses.

A clause is a list of literals that ends in 0. The literal k is true if x_k = 1, and −k is true if
x_k = 0. In WCNF a clause begins with its weight, or with `h` if it is hard.
"""

import dataclasses
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError
from bmexplore.memory import require_memory
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.dimacs import Line, content_lines, parse_problem
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.formats.signatures import DIMACS_COMMENTS
from bmexplore.model.listing import MAX_TERMS, Listing, Original, Part, require_few_variables

#: A clause of k literals is 2^k terms of spins.
MAX_LITERALS = 16
#: With weights further apart than this, rounding would lose the light clauses in a sum.
_MAX_WEIGHT_RATIO = 1e12
_BYTES_PER_TERM = 200
#: SATLIB's files end with a line `%`, and then a line `0` that is no clause.
_SATLIB_END = re.compile(r"^[ \t]*%\s*+0?\s*+\Z", re.MULTILINE)
_CLAUSE_END = r"(?:[ \t]+-?[0-9]+)*[ \t]+0[ \t]*$"
_BEGINS_WITH_CLAUSE = re.compile(rf"{DIMACS_COMMENTS}(h|[0-9]+){_CLAUSE_END}", re.MULTILINE)
_HARD_CLAUSE = re.compile(rf"^[ \t]*h{_CLAUSE_END}", re.MULTILINE)
_OTHER_ENDING = re.compile(r"^[ \t]*[^cC#%\s].*(?<![ \t]0)(?<![ \t])[ \t]*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class _Clause:
    line: Line  # The line on which the clause ends.
    literals: list[int]
    weight: float  # Infinite for a clause that is marked `h`.


def is_headerless_wcnf(file: ModelFile) -> bool:
    """Return whether the file is WCNF of the kind that has no `p` line.

    Its signature is a hard clause `h ... 0`. Without one, only the extension tells it from terms.
    """
    if _BEGINS_WITH_CLAUSE.match(file.text) is None:
        return False
    if file.path.suffix.lower() == ".wcnf":
        return True
    return _HARD_CLAUSE.search(file.text) is not None and _OTHER_ENDING.search(file.text) is None


def read_cnf(file: ModelFile) -> Listing:
    """Return the listing of a formula that begins with `p cnf` or `p wcnf`."""
    settle_convention(file.convention, declared="qubo")
    text = _SATLIB_END.sub("", file.text)
    lines = content_lines(text)
    problem = parse_problem(next(lines))
    # The last clause may lack its 0. If it also lacks a newline, the file may have been cut off.
    clauses = _parse_clauses(lines, problem.kind == "wcnf", may_end_open=text.endswith("\n"))
    if len(clauses) == problem.n_items + 1 and not clauses[-1].literals:
        clauses.pop()  # Some files end with a spare 0.
    if len(clauses) != problem.n_items:
        raise problem.line.fault(f"its count disagrees with the {len(clauses):,} clauses below")
    has_top = len(problem.line.words) == 5
    top = problem.line.weight(problem.line.words[4]) if has_top else None
    return _listing(clauses, problem.n_variables, top)


def read_headerless_wcnf(file: ModelFile) -> Listing:
    """Return the listing of a WCNF formula without a `p` line. Its largest variable is its last."""
    settle_convention(file.convention, declared="qubo")
    clauses = _parse_clauses(content_lines(file.text), is_weighted=True, may_end_open=False)
    n_variables = 0
    for clause in clauses:
        for literal in clause.literals:
            n_variables = max(n_variables, abs(literal))
    require_few_variables(n_variables)
    return _listing(clauses, n_variables, top=None)


def _parse_clauses(lines: Iterable[Line], is_weighted: bool, may_end_open: bool) -> list[_Clause]:
    """Return the clauses. One may run over several lines, and a line may hold several."""
    clauses = []
    literals: list[int] = []
    weight: float | None = None  # This is None between two clauses.
    for line in lines:
        for word in line.words:
            if weight is None and is_weighted:
                weight = math.inf if word == "h" else line.weight(word)
                if weight < 0:
                    raise line.fault("a clause begins with its weight, which cannot be negative")
                continue
            if weight is None:
                weight = 1.0
            literal = line.integer(word)
            if literal != 0:
                literals.append(literal)
                continue
            clauses.append(_checked_clause(line, literals, weight))
            literals = []
            weight = None
    if weight is not None:
        if not (may_end_open and literals):
            raise line.fault("the last clause does not end in 0, so the file may be cut off")
        clauses.append(_checked_clause(line, literals, weight))
    return clauses


def _checked_clause(line: Line, literals: list[int], weight: float) -> _Clause:
    distinct = sorted(set(literals), key=abs)
    if len(distinct) > MAX_LITERALS and not _is_tautology(distinct):
        raise line.fault(
            f"a clause of {len(distinct):,} literals would be 2^{len(distinct)} terms of spins; "
            f"the limit is {MAX_LITERALS} literals"
        )
    return _Clause(line, distinct, weight)


def _is_tautology(distinct_literals: list[int]) -> bool:
    """Return whether a clause holds both k and −k, so that every state satisfies it."""
    variables = {abs(literal) for literal in distinct_literals}
    return len(variables) < len(distinct_literals)


def _listing(clauses: list[_Clause], n_variables: int, top: float | None) -> Listing:
    for clause in clauses:
        if clause.literals and abs(clause.literals[-1]) > n_variables:
            raise clause.line.fault(f"the variables are numbered from 1 to {n_variables}")
    clauses, notes = _weigh_hard_clauses(clauses, top)
    parts, constant = _terms_of_spins(clauses)
    description = (
        f"{len(clauses):,} clauses; H = the weight of the unsatisfied clauses, with x = 1 for true"
    )
    original = Original("binary", description)
    return Listing(range(1, n_variables + 1), parts, "dimod", constant, notes, original=original)


def _weigh_hard_clauses(
    clauses: list[_Clause], top: float | None
) -> tuple[list[_Clause], list[str]]:
    """Return the clauses with finite weights, and a note if any of them is hard.

    A clause that is marked `h` weighs `top`. By default that is one more than all the soft clauses.
    """
    if top is None:
        top = 1 + sum(clause.weight for clause in clauses if clause.weight < math.inf)
    weighed = []
    for clause in clauses:
        if clause.weight == math.inf:
            clause = dataclasses.replace(clause, weight=top)
        weighed.append(clause)
    weights = [clause.weight for clause in weighed if clause.weight > 0]
    if weights and max(weights) > _MAX_WEIGHT_RATIO * min(weights):
        raise InputError(
            f"its weights run from {min(weights):g} to {max(weights):g}, so rounding would lose "
            "the light clauses; give the heavy ones a smaller weight"
        )
    n_hard = sum(clause.weight >= top for clause in weighed)
    if n_hard == 0:
        return weighed, []
    return weighed, [
        f"{n_hard:,} hard clauses are not enforced, but get the weight top = {top:.9g}"
    ]


def _terms_of_spins(clauses: list[_Clause]) -> tuple[list[Part], float]:
    """Return the terms and the constant of H = constant + Σ w Π s.

    A clause is unsatisfied if Π (1 − σ s)/2 is 1, where σ is the sign of each literal. Multiplying
    that product out gives one term for each subset of the clause's literals.
    """
    by_length = defaultdict(list)
    for clause in clauses:
        if not _is_tautology(clause.literals):
            by_length[len(clause.literals)].append(clause)
    n_terms = sum(len(group) * 2**length for length, group in by_length.items())
    if n_terms > MAX_TERMS:
        raise InputError(
            f"in spins there would be {n_terms:,} terms, 2^k for each clause of k literals; "
            f"the limit is {MAX_TERMS:,}"
        )
    require_memory(_BYTES_PER_TERM * n_terms, "the model", "give fewer clauses")

    parts = []
    constant = 0.0
    for length, group in by_length.items():
        literals = np.array([clause.literals for clause in group], int)
        shares = np.array([clause.weight for clause in group]) / 2**length
        constant += float(shares.sum())
        for order in range(1, length + 1):
            subsets = np.array(list(itertools.combinations(range(length), order)))
            chosen = literals[:, subsets]  # Its axes are the clause, the subset and the literal.
            weights = shares[:, None] * np.prod(-np.sign(chosen), axis=2)
            parts.append(Part(np.abs(chosen).reshape(-1, order) - 1, weights.ravel()))
    return parts, constant
