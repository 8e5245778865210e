"""The binary files that `BinaryQuadraticModel.to_file` writes. dimod reads them."""

from bmexplore.errors import InputError
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing
from bmexplore.model.objects import listing_of_dimod_model


def read_dimod_bqm(file: ModelFile) -> Listing:
    """Return the listing of a binary quadratic model, with its labels in the file's order."""
    try:
        import dimod
    except ImportError:
        raise InputError(
            "it is a dimod model, and reading it needs dimod: pip install 'bmexplore[dimod]'"
        ) from None
    try:
        model = dimod.BinaryQuadraticModel.from_file(file.path.read_bytes())
    except Exception as error:  # A damaged file makes dimod raise errors of many kinds.
        raise InputError(f"dimod cannot read it, so it may be cut off: {error}") from None
    listing = listing_of_dimod_model(model)
    settle_convention(file.convention, declared=listing.convention)
    return listing
