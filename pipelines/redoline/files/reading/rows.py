"""The rows that the file readers yield."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Flags = npt.NDArray[np.bool_]
Numbers = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Rows:
    """A batch of a file's rows, with their line numbers for error messages."""

    batch: pa.RecordBatch
    path: Path
    # For each row, the line on which it starts, or its number in a file that has no lines. Both count from 1.
    numbers: Numbers
    unit: str = "line"

    def location(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.numbers[row]}"
