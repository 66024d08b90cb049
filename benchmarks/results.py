"""What was measured: a cell for each case and contender, with a sample from each round."""

import statistics

import attrs

from .cases import CASES


@attrs.define
class Cell:
    case: str
    contender: str
    sizes: dict[str, float]
    samples: list[dict[str, float]] = attrs.Factory(list)
    #: The wall time that its rounds took, set-up included.
    seconds: float = 0.0
    #: Why it was not measured.
    skipped: str | None = None
    failed: str | None = None

    @property
    def full_size(self) -> bool:
        return self.sizes == CASES[self.case].sizes

    @property
    def figures(self) -> list[str]:
        """The names of its figures. One failed round voids them all."""
        return list(self.samples[0]) if self.samples and not self.failed else []

    @property
    def absence(self) -> str:
        """What stands in the place of a figure that it lacks."""
        return "FAILED" if self.failed else self.skipped or "not measured"

    def values(self, figure: str) -> list[float]:
        return [sample[figure] for sample in self.samples]

    def median(self, figure: str) -> float:
        return statistics.median(self.values(figure))


def by_case(cells: list[Cell]) -> dict[str, list[Cell]]:
    return {
        case: [cell for cell in cells if cell.case == case] for case in dict.fromkeys(c.case for c in cells)
    }
