"""What each engine's `_current` must show, worked out from the source's rows with none of the product's code."""

from collections.abc import Iterable

import pyarrow as pa

from redoline.core.route import Route
from redoline.destinations.clickhouse.client import Client
from tests.benchmarks import orders

_GROUPS, _PRICE = ("O_ORDERSTATUS", "O_ORDERPRIORITY"), "O_TOTALPRICE"
_SUMS = {"group_by": _GROUPS, "sum": (_PRICE,)}
# The options without which an engine cannot be used.
OPTIONS = {"summing": _SUMS, "aggregating": _SUMS | {"count": ("*",), "min": (_PRICE,), "max": (_PRICE,)}}
_SHOWN_AS = {
    "sum": "toDecimalString(o_totalprice, 2)",
    "count": "count",
    "min": "toDecimalString(min_o_totalprice, 2)",
    "max": "toDecimalString(max_o_totalprice, 2)",
}


class Expectation:
    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        checksums, measured = [], []
        for rows in batches:
            checksums.append(orders.checksum_of_batch(rows))
            measured.append(rows.select([*_GROUPS, _PRICE]))
        self._checksum = orders.Checksum(*map(sum, zip(*checksums, strict=True)))
        self._groups = pa.Table.from_batches(measured).group_by(_GROUPS).aggregate([(_PRICE, it) for it in _SHOWN_AS])

    def verify(self, client: Client, route: Route) -> None:
        if not route.group_by:
            orders.verify(client, route.database, self._checksum)
            return
        functions = [it for it in _SHOWN_AS if getattr(route, it)]
        groups = self._groups.select([*_GROUPS, *(f"{_PRICE}_{it}" for it in functions)]).to_pylist()
        columns = ", ".join([*map(str.lower, _GROUPS), *map(_SHOWN_AS.get, functions)])
        found = client.rows(f"SELECT {columns} FROM {route.database}.{route.view_name}")
        orders.require_equal(orders.checksum(it.values() for it in groups), orders.checksum(found))
