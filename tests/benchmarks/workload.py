"""Fills ORDERS in the simulated Oracle and changes it, keeping its own account of what the table must hold."""

import random
from collections.abc import Iterator
from decimal import Decimal

from redoline_sandbox.oracle import OracleServer
from tests.benchmarks import orders
from tests.benchmarks.orders import Checksum, Order

_INSERT = "INSERT INTO orders VALUES (:1, :2, :3, :4, :5, :6, :7, :8, :9)"
_UPDATE = "UPDATE orders SET o_orderstatus = :1, o_totalprice = :2 WHERE o_orderkey = :3"
_DELETE = "DELETE FROM orders WHERE o_orderkey = :1"
_MIX = {_INSERT: 40, _UPDATE: 40, _DELETE: 20}
_SESSIONS = 4
_MEAN_CHANGES_PER_TRANSACTION = 20
_ROWS_PER_SEEDING_TRANSACTION = 10_000


class Workload:
    def __init__(self, oracle: OracleServer, rows: int, changes: int) -> None:
        self._sessions = [oracle.session() for _ in range(_SESSIONS)]
        self._random = random.Random(0)
        self._changes = changes
        generated = orders.as_orders(orders.generate(rows + changes))
        self._new_orders: Iterator[Order] = iter(generated[rows:])
        # Each session changes only its own share of the rows, so none waits for another's lock.
        self._shares = [generated[place:rows:_SESSIONS] for place in range(_SESSIONS)]
        self._initial = generated[:rows]
        self.transactions = 0

    def fill(self) -> Checksum:
        session = self._sessions[0]
        session.execute(orders.DEFINITION)
        for count, order in enumerate(self._initial, 1):
            session.execute(_INSERT, order)
            if count % _ROWS_PER_SEEDING_TRANSACTION == 0:
                session.commit()
        session.commit()
        return orders.checksum(self._initial)

    def change(self) -> Checksum:
        """Run the changes in small transactions that overlap."""
        uncommitted = set()
        for statement in self._random.choices(list(_MIX), list(_MIX.values()), k=self._changes):
            place = self._random.randrange(_SESSIONS)
            self._sessions[place].execute(statement, self._binds(statement, self._shares[place]))
            uncommitted.add(place)
            if self._random.randrange(_MEAN_CHANGES_PER_TRANSACTION) == 0:
                self._commit(place)
                uncommitted.remove(place)
        for place in uncommitted:
            self._commit(place)
        return orders.checksum(order for share in self._shares for order in share)

    def _commit(self, place: int) -> None:
        self._sessions[place].commit()
        self.transactions += 1

    def _binds(self, statement: str, share: list[Order]) -> tuple[object, ...]:
        """Choose the statement's values, and make the same change to the share."""
        if statement == _INSERT:
            share.append(next(self._new_orders))
            return share[-1]
        at = self._random.randrange(len(share))
        if statement == _DELETE:
            share[at], share[-1] = share[-1], share[at]
            return (share.pop().key,)
        share[at] = order = share[at]._replace(status="F", price=share[at].price + Decimal("1.25"))
        return order.status, order.price, order.key
