"""The part of a saved sampler that says what it samples: its model, algorithm and clamp."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from bmexplore.errors import InputError
from bmexplore.model.cells import find_cells
from bmexplore.model.deferred_cells import DeferredCells
from bmexplore.model.family import ModelFamily
from bmexplore.model.model import Model
from bmexplore.model.object_model import ObjectModel
from bmexplore.model.tables import Tables
from bmexplore.model.terms import Terms
from bmexplore.storage.checkpoints import Checkpoint
from bmexplore.storage.model_digests import ModelFingerprint, model_fingerprint
from bmexplore.storage.plain_data import NotPlainData


def put_model(checkpoint: Checkpoint, family: ModelFamily, model: Model, path: Path) -> None:
    """Store a named model by its name and parameters, and a Python object by its arrays.

    A model's file is named relative to the checkpoint at `path`, so both can be moved together.
    """
    parameters: dict[str, Any] = family.model_dump(mode="json", exclude_none=True, fallback=str)
    files = {}
    for key, value in family:
        if isinstance(value, Path):
            files[key] = os.path.relpath(value.resolve(), path.parent.resolve())
    checkpoint.header["files"] = files
    checkpoint.header["parameters"] = parameters
    checkpoint.header["beta"] = model.beta
    checkpoint.header["fingerprint"] = asdict(model_fingerprint(model, with_cells=False))
    if not isinstance(family, ObjectModel):
        checkpoint.header["model_name"] = family.name
    elif model.estimators is not None:
        checkpoint.header["why_no_model"] = "its estimators are Python functions"
    elif model.draw_start is not None:
        checkpoint.header["why_no_model"] = "its draw_start is a Python function"
    elif model.log_weight is None:
        try:
            checkpoint.put("model", _fields_of(model))
        except NotPlainData as error:
            checkpoint.header["why_no_model"] = f"among its labels, {error}"
    else:
        checkpoint.header["why_no_model"] = "its weight is a Python function"


def stored_parameters(checkpoint: Checkpoint, path: Path) -> dict[str, Any]:
    """Return the parameters of the model that the checkpoint at `path` was saved from."""
    files = {key: path.parent / name for key, name in checkpoint.header["files"].items()}
    return checkpoint.header["parameters"] | files


def stored_target(checkpoint: Checkpoint, path: Path) -> str | Model:
    """Return the stored model's name, or the model itself if it was given as a Python object."""
    if "model_name" in checkpoint.header:
        return str(checkpoint.header["model_name"])
    if "model" not in checkpoint.header:
        raise InputError(
            f"{path} cannot hold its model, as {checkpoint.header['why_no_model']}; "
            "give the model again as target"
        )
    fields = checkpoint.get("model")
    terms = {name: Terms(*arrays) for name, arrays in fields.pop("terms").items()}
    tables = {name: Tables(*arrays) for name, arrays in fields.pop("tables", {}).items()}
    cells = fields.pop("cells")
    if cells is None:
        cells = DeferredCells(partial(find_cells, terms, fields["n_spins"]))
    return Model(terms=terms, cells=cells, tables=tables, **fields)


def require_stored_model(checkpoint: Checkpoint, model: Model, path: Path) -> None:
    """Raise an InputError that says how `model` differs from the one that was saved, if it does."""
    stored = ModelFingerprint(**checkpoint.header["fingerprint"])
    change = model_fingerprint(model, with_cells=False).change_since(stored)
    if change is None and model.beta != checkpoint.header["beta"]:
        change = f"beta was {checkpoint.header['beta']:.9g}, and now is {model.beta:.9g}"
    if change is not None:
        raise InputError(f"{path} was saved from another model: {change}")


def _fields_of(model: Model) -> dict[str, Any]:
    labels: Sequence[Any] | None = None if model.labels is None else tuple(model.labels)
    # Cells that are found from the terms alone can be found again.
    finds_cells_again = isinstance(model.cells, DeferredCells) and not model.tables
    fields = {
        "n_spins": model.n_spins,
        "beta": model.beta,
        "terms": {name: (each.sites, each.couplings) for name, each in model.terms.items()},
        "cells": None if finds_cells_again else dict(model.cells),
        "order": model.order,
        "shape": model.shape,
        "constant": model.constant,
        "labels": labels,
        "vartype": model.vartype,
        "preferred_engine": model.preferred_engine,
    }
    if model.tables:
        fields["tables"] = {
            name: (each.sites, each.energies, each.kinds) for name, each in model.tables.items()
        }
    if model.values is not None:
        fields["values"] = model.values
        fields["symmetries"] = model.symmetries
        fields["value_vectors"] = model.value_vectors
    return fields
