"""What a comparison of a table with its copy has found."""

from typing import Literal

from redoline.core.table import Frozen

MOST_EXAMPLES = 100


class Difference(Frozen):
    # A key that the copy has twice is extra.
    kind: Literal["missing", "extra", "changed"]
    # By ClickHouse's names, and so masked as the copy is.
    key: dict[str, str]
    columns: tuple[str, ...]

    def __str__(self) -> str:
        key = ", ".join(f"{name} = {value:.200}" for name, value in self.key.items())
        return f"{self.kind}: {key}" + (f", in {', '.join(self.columns)}" if self.columns else "")


class Found(Frozen):
    # Oracle's rows that were compared, and the rows that it sent for that, checksums included.
    rows: int = 0
    fetched: int = 0
    missing: int = 0
    extra: int = 0
    changed: int = 0
    # A rollup's groups that are not what their rows add up to.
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
        """Empty if there are none."""
        counts = [f"{count:,} {kind}" for kind in ("missing", "extra", "changed") if (count := getattr(self, kind))]
        counts += [f"{self.wrong_groups:,} wrong among its groups"] * bool(self.wrong_groups)
        return ", ".join(counts + [f"another sum of {name}" for name in self.wrong_sums])
