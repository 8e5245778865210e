"""bqpjson, in which H = scale · (offset + the linear terms + the quadratic terms)."""

from typing import Literal

from pydantic import BaseModel

from bmexplore.errors import InputError
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.documents import parse_document
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing
from bmexplore.model.objects import listing_of_items

_CONVENTION_OF_DOMAIN = {"spin": "dimod", "boolean": "qubo"}


class _LinearTerm(BaseModel):
    id: int
    coeff: float


class _QuadraticTerm(BaseModel):
    id_tail: int
    id_head: int
    coeff: float


class _Document(BaseModel):
    variable_domain: Literal["spin", "boolean"]
    variable_ids: list[int]
    scale: float
    offset: float
    linear_terms: list[_LinearTerm]
    quadratic_terms: list[_QuadraticTerm]


def read_bqpjson(file: ModelFile) -> Listing:
    """Return the listing of a bqpjson file, whose labels are its `variable_ids`."""
    model = parse_document(file.text, _Document, "bqpjson")
    convention = settle_convention(file.convention, _CONVENTION_OF_DOMAIN[model.variable_domain])
    known_ids = set(model.variable_ids)
    if len(known_ids) != len(model.variable_ids):
        raise InputError("variable_ids lists a variable twice")

    items: list[tuple[tuple[int, ...], float]] = []
    for field in model.linear_terms:
        items.append(((field.id,), field.coeff))
    for pair in model.quadratic_terms:
        items.append(((pair.id_tail, pair.id_head), pair.coeff))
    for ids, _ in items:
        if not known_ids.issuperset(ids):
            raise InputError(f"the term {ids} has a variable that is not in variable_ids")
    listing = listing_of_items(items, convention, model.offset, model.variable_ids)
    return listing.with_file_scale(model.scale)
