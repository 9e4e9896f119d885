"""A range of a table's keys that selects the same rows in Oracle and in ClickHouse."""

from collections.abc import Callable

from redoline.core.table import Frozen

# A range's bound: values for the key's leading columns, as canonical text (numbers, times) or hex (binary).
Cut = tuple[str, ...]
# Takes a key column's index, a comparison operator and a value, and returns the SQL condition.
Term = Callable[[int, str, str], str]


class KeyRange(Frozen):
    """The keys from `low` up to, but not including, `high`. An empty bound leaves that end open."""

    low: Cut = ()
    high: Cut = ()

    def conditions(self, term: Term) -> list[str]:
        shared = 0  # leading columns that are equal in both bounds become equalities, which suit an index
        while shared < min(len(self.low), len(self.high)) - 1 and self.low[shared] == self.high[shared]:
            shared += 1

        def beyond(cut: Cut, at: int, sign: str, last_sign: str) -> str:
            if at == len(cut) - 1:
                return term(at, last_sign, cut[at])
            rest = beyond(cut, at + 1, sign, last_sign)
            return f"({term(at, f'{sign}=', cut[at])} AND ({term(at, sign, cut[at])} OR {rest}))"

        ends = [(self.low, ">", ">="), (self.high, "<", "<")]
        return [
            *(term(at, "=", self.low[at]) for at in range(shared)),
            *(beyond(cut, shared, *signs) for cut, *signs in ends if cut),
        ]
