"""The results of comparing a table with its copy."""

from typing import Literal

from redoline.core.table import Frozen

MOST_EXAMPLES = 100


class Difference(Frozen):
    """One key whose row differs between Oracle and the copy."""

    # A key that the copy has twice is extra.
    kind: Literal["missing", "extra", "changed"]
    # The key as the copy has it: under ClickHouse's column names, and masked.
    key: dict[str, str]
    columns: tuple[str, ...]

    def __str__(self) -> str:
        key = ", ".join(f"{name} = {value:.200}" for name, value in self.key.items())
        return f"{self.kind}: {key}" + (f", in {', '.join(self.columns)}" if self.columns else "")


class Found(Frozen):
    """The counts and examples from a comparison. Results for several slices can be added."""

    # How many of Oracle's rows were compared, and how many result rows it sent, including rows of checksums.
    rows: int = 0
    fetched: int = 0
    missing: int = 0
    extra: int = 0
    changed: int = 0
    # How many of a rollup's groups differ from the aggregate of their rows.
    wrong_groups: int = 0
    # The columns whose sums differ.
    wrong_sums: tuple[str, ...] = ()
    examples: tuple[Difference, ...] = ()

    def __add__(self, other: "Found") -> "Found":
        both = {name: value + getattr(other, name) for name, value in self}
        both |= {"wrong_sums": tuple(dict.fromkeys(both["wrong_sums"])), "examples": both["examples"][:MOST_EXAMPLES]}
        return Found(**both)

    @property
    def figures(self) -> dict[str, int]:
        return {name: value for name, value in self if isinstance(value, int)}

    @property
    def differences(self) -> str:
        """A summary of the differences, which is empty if there are none."""
        counts = [f"{count:,} {kind}" for kind in ("missing", "extra", "changed") if (count := getattr(self, kind))]
        counts += [f"{self.wrong_groups:,} wrong among its groups"] * bool(self.wrong_groups)
        return ", ".join(counts + [f"another sum of {name}" for name in self.wrong_sums])
