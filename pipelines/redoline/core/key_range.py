"""A slice of a table's keys that means the same rows in Oracle and in ClickHouse."""

from collections.abc import Callable

from redoline.core.table import Frozen

# Values for the first few columns of the key: canonical text for numbers and times, and hex for binary.
Cut = tuple[str, ...]
# Gives the SQL that compares the key's column at this place with a value, by this sign.
Term = Callable[[int, str, str], str]


class KeyRange(Frozen):
    """From one cut up to, but not including, another. An empty cut leaves that end open."""

    low: Cut = ()
    high: Cut = ()

    def conditions(self, term: Term) -> list[str]:
        shared = 0  # an index serves these best as equalities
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
