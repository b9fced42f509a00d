"""What sets a failing call of an op apart from those that passed."""

from collections.abc import Sequence

from torch import Tensor

from .._memory import is_plain
from .._ops import is_float

NOTED_OPERANDS = 4
LARGEST_SCANNED = 1 << 16  # elements


def _traits(operands: Sequence[Tensor]) -> dict[tuple[int, str], float]:
    found: dict[tuple[int, str], float] = {}
    for i, operand in enumerate(operands[:NOTED_OPERANDS]):
        if is_plain(operand):
            found |= {(i, f"size along axis {axis - operand.dim()}"): size for axis, size in enumerate(operand.shape)}
            found[i, "storage offset"] = operand.storage_offset()
            if is_float(operand) and operand.itemsize > 1 and 0 < operand.numel() <= LARGEST_SCANNED:
                found[i, "largest magnitude"] = float(operand.abs().nan_to_num_(0, 0, 0).max())
    return found


class Habits:
    def __init__(self) -> None:
        self.passes = 0
        self._largest: dict[tuple[int, str], float] = {}

    def note_pass(self, operands: Sequence[Tensor]) -> None:
        self.passes += 1
        for trait, value in _traits(operands).items():
            self._largest[trait] = max(value, self._largest.get(trait, value))

    def set_apart(self, operands: Sequence[Tensor], names: list[str]) -> list[str]:
        return [
            f"the {trait} of {names[i]} is {value:.6g}, and was at most {most:.6g} in the calls that passed"
            for (i, trait), value in _traits(operands).items()
            if value > (most := self._largest.get((i, trait), value))
        ]
