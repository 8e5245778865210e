"""The JSON that `BinaryQuadraticModel.to_serializable` writes. Reading it does not need dimod."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from bmexplore.errors import InputError
from bmexplore.model.conventions import CONVENTION_OF_DIMOD_VARTYPE, settle_convention
from bmexplore.model.formats.documents import as_label, parse_document
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing, Part
from bmexplore.model.objects import refuse_squared_spins


class _Document(BaseModel):
    """The heads and tails of the pairs are indices into `variable_labels`."""

    type: Literal["BinaryQuadraticModel"]
    use_bytes: Literal[False] = False
    variable_type: Literal["SPIN", "BINARY"]
    variable_labels: list[Any]
    offset: float
    linear_biases: list[float]
    quadratic_biases: list[float]
    quadratic_head: list[int]
    quadratic_tail: list[int]


def read_dimod_json(file: ModelFile) -> Listing:
    """Return the listing of a binary quadratic model, with its labels in the file's order."""
    model = parse_document(file.text, _Document, "a dimod model")
    declared = CONVENTION_OF_DIMOD_VARTYPE[model.variable_type]
    labels = [as_label(label) for label in model.variable_labels]
    if len(set(labels)) != len(labels) or len(model.linear_biases) != len(labels):
        raise InputError("variable_labels must name each of the linear_biases differently")
    if not len(model.quadratic_head) == len(model.quadratic_tail) == len(model.quadratic_biases):
        raise InputError("quadratic_head, quadratic_tail and quadratic_biases differ in length")
    if not all(0 <= index < len(labels) for index in model.quadratic_head + model.quadratic_tail):
        raise InputError(f"quadratic_head and quadratic_tail must be from 0 to {len(labels) - 1}")

    pairs = np.array([model.quadratic_head, model.quadratic_tail], int).T
    parts = [
        Part(pairs, np.array(model.quadratic_biases)),
        Part.of_fields(np.array(model.linear_biases)),
    ]
    listing = Listing(labels, parts, settle_convention(file.convention, declared), model.offset)
    refuse_squared_spins(listing)
    return listing
