"""The model that is read from a user's file."""

from pathlib import Path
from typing import Literal, Self

from bmexplore import Hamiltonian, Model, ModelFamily

ConventionName = Literal[
    "physics", "dimod", "maxcut", "boltzmann", "qubo", "biqmac", "quadratic-form"
]


class File(ModelFamily):
    """Terms, a graph, a matrix or a formula from a file; `convention` says what its weights mean.

    Args:
        path: The file.
        convention: What the weights mean. It may be left out if the file declares it.
        form: How to read a file of bare columns. By default they are read as terms.
        scale: A factor that multiplies H.
    """

    name = "file"
    path: Path
    convention: ConventionName | None = None
    form: Literal["terms", "edges", "matrix"] | None = None
    scale: float | None = None

    def hamiltonian(self) -> Hamiltonian:
        """Return the Hamiltonian in the file. The file is read again only if it has changed."""
        return Hamiltonian.from_file(self.path, self.convention, form=self.form, scale=self.scale)

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        return self.hamiltonian().model(beta)

    def describe(self) -> str:
        """Return a line that says what was read."""
        return f"read {self.hamiltonian()}"

    def critical_temperature(self) -> float | None:
        """Return 1 for a file that describes a distribution, and otherwise None."""
        return self.hamiltonian().temperature

    def smaller(self) -> Self:
        """Return a piece of the model that is small enough to enumerate."""
        return _Piece.model_construct(**dict(self))  # type: ignore[return-value]


class _Piece(File):
    """The terms among a few neighbouring sites of a file's model."""

    def hamiltonian(self) -> Hamiltonian:
        return super().hamiltonian().piece()
