"""Ways to break verification and the healing of gaps on purpose."""

from unittest.mock import patch

from redoline.core.key_range import KeyRange
from redoline.core.verdict import Found
from redoline.destinations.clickhouse.checksums import CopiedRows
from redoline.operations.verification import slicer
from redoline.operations.verification.comparison import Comparison
from redoline.operations.verification.slicer import Slicer
from redoline.runtime import gaps
from redoline.runtime.key_repair import _KeyRepair
from redoline.sources.oracle.checksums import OracleRows


def compare_with_oracle_as_it_is_now():
    return [patch.object(slicer, "Comparison", lambda *arguments: Comparison(*arguments[:-1], None))]


def leave_out_the_first_key_of_a_slice():
    conditions = KeyRange.conditions

    def exclusive(keys, term):
        return conditions(keys, lambda at, sign, value: term(at, sign.replace(">=", ">"), value))

    return [patch.object(KeyRange, "conditions", exclusive)]


def compare_only_the_keys():
    def of_the_key(checksums):
        return lambda rows, key, columns, *more: checksums(rows, key, key, *more)

    return [patch.object(it, "checksums", of_the_key(it.checksums)) for it in (CopiedRows, OracleRows)]


def trust_a_repair_that_wrote_nothing():
    def unchecked(self, writer, keys, method, heal=""):
        return writer.have(self.route, "mend")[1], Found()

    return [patch.object(_KeyRepair, "write", lambda repair: False), patch.object(Slicer, "repair", unchecked)]


def owe_no_repair_after_a_gap():
    gap = gaps.Gap
    return [patch.object(gaps, "Gap", lambda **fields: gap(**fields | {"due_scn": None}))]


HEALING_MUTATIONS = dict.fromkeys(
    [
        compare_with_oracle_as_it_is_now,
        leave_out_the_first_key_of_a_slice,
        compare_only_the_keys,
        trust_a_repair_that_wrote_nothing,
        owe_no_repair_after_a_gap,
    ],
    "replacing",
)
