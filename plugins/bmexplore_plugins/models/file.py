from pathlib import Path
from typing import Literal, Self

from bmexplore import Hamiltonian, Model, ModelFamily


class File(ModelFamily):
    """Terms, a matrix or a UAI network from a file; `convention` says what its weights mean."""

    name = "file"
    path: Path
    convention: Literal["physics", "dimod", "maxcut", "boltzmann", "qubo", "biqmac"] | None = None

    def hamiltonian(self) -> Hamiltonian:
        return Hamiltonian.from_file(self.path, self.convention)

    def build(self, beta: float) -> Model:
        return self.hamiltonian().model(beta)

    def describe(self) -> str:
        return f"read {self.hamiltonian()}"

    def critical_temperature(self) -> float | None:
        return self.hamiltonian().temperature

    def smaller(self) -> Self:
        return _Piece.model_construct(**dict(self))  # type: ignore[return-value]


class _Piece(File):
    def hamiltonian(self) -> Hamiltonian:
        return super().hamiltonian().piece()
