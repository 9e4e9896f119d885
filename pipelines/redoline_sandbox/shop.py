"""A wholesale order system: the demo's workload, driven through python-oracledb like any other application."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Self

import oracledb

SCHEMA = {
    "CUSTOMERS": """
        customer_id  NUMBER(9) PRIMARY KEY,
        company      VARCHAR2(120) NOT NULL,
        country      CHAR(2) NOT NULL,
        city         VARCHAR2(60) NOT NULL,
        credit_limit NUMBER(12,2),
        joined_on    DATE NOT NULL""",
    "PRODUCTS": """
        product_id   NUMBER(9) PRIMARY KEY,
        name         VARCHAR2(120) NOT NULL,
        price        NUMBER(10,2) NOT NULL,
        weight_kg    NUMBER,
        in_stock     NUMBER(9) NOT NULL""",
    "ORDERS": """
        order_id     NUMBER(12) PRIMARY KEY,
        customer_id  NUMBER(9) NOT NULL,
        status       VARCHAR2(12) NOT NULL,
        total        NUMBER(12,2) NOT NULL,
        note         VARCHAR2(200),
        ordered_at   TIMESTAMP(6) NOT NULL,
        shipped_on   DATE""",
    "ORDER_LINES": """
        order_id     NUMBER(12) NOT NULL,
        line_no      NUMBER(4) NOT NULL,
        product_id   NUMBER(9) NOT NULL,
        quantity     NUMBER(6) NOT NULL,
        unit_price   NUMBER(10,2) NOT NULL,
        PRIMARY KEY (order_id, line_no)""",
    "PAYMENTS": """
        payment_id    NUMBER(12) PRIMARY KEY,
        order_id      NUMBER(12) NOT NULL,
        amount        NUMBER(12,2) NOT NULL,
        currency      CHAR(3) NOT NULL,
        exchange_rate NUMBER NOT NULL,
        paid_at       TIMESTAMP(6) NOT NULL""",
}

ROWS_PER_CALL = 1000
ORDERS_PER_COMMIT = 1000
ORDERS_PER_CUSTOMER = 25
HISTORY = timedelta(days=90)

MARKETS = (
    ("US", "Coeur d'Alene", '"{}" Supply, Inc.', ("Lakeside", "Timberline", "Silver Valley")),
    ("GB", "King's Lynn", "{} & Co. Ltd", ("Ship's Bell", "Fenland", "Old Quay")),
    ("DE", "Köln", "{} Großhandel GmbH", ("Rheinbrücke", "Südhafen", "Domblick")),
    ("BR", "São Paulo", "Comércio {} Ltda.", ("Três Rios", "Estação", "Ipê Amarelo")),
    ("GR", "Αθήνα", "{} Εμπορική Α.Ε.", ("Φάρος", "Ελιά", "Κύμα")),
    ("JP", "大阪", "株式会社{}商事", ("青空", "港町", "若葉")),
)
GOODS = ("Hex bolts", "Ball valve", "Pipe elbow", "Hose clamp", "Bearing", "Flange", "Hinge", "Cable gland")
MATERIALS = ("brass", "stainless", "zinc-plated")
SIZES = ('1/2"', '3/4"', "Ø 25 mm")
NOTES = ("Deliver to the dock, not the office", "Don't stack", 'Mark the crates "fragile"', "午前中に配達", "Επείγον")
# Dollars for one unit of each currency. Amounts are in dollars.
EXCHANGE_RATES = {"USD": "1", "EUR": "1.08425", "GBP": "1.2719", "BRL": "0.1843624", "JPY": "0.006684939"}


class Line(NamedTuple):
    """One product on an order."""

    line_no: int
    product_id: int
    quantity: int
    unit_price: Decimal


@dataclass
class Order:
    """An order and its lines, as the shop remembers them."""

    order_id: int
    customer_id: int
    lines: list[Line]
    note: str | None
    ordered_at: datetime

    @property
    def total(self) -> Decimal:
        return sum((line.quantity * line.unit_price for line in self.lines), Decimal(0))

    def row(self, status: str, shipped_on: datetime | None = None) -> tuple[object, ...]:
        return (self.order_id, self.customer_id, status, self.total, self.note, self.ordered_at, shipped_on)

    def line_rows(self) -> list[tuple[object, ...]]:
        return [(self.order_id, *line) for line in self.lines]


class Shop:
    """Creates the tables in schema APP and trades in them. The seed fixes everything but the clock.

    After every transaction an order's total is the sum of its lines, and exactly the orders past NEW have a payment.
    The shop remembers its open orders instead of querying them, so it should be their only writer.
    """

    tables = tuple(SCHEMA)

    def __init__(self, dsn: str, seed: int = 0) -> None:
        self._connection = oracledb.connect(user="app", password="app", dsn=dsn)
        self._random = random.Random(seed)
        self._order_ids = itertools.count(1)
        self._payment_ids = itertools.count(1)
        self._customer_count = 0
        self._prices: dict[int, Decimal] = {}
        self._unpaid: list[Order] = []
        self._unshipped: list[Order] = []
        # Orders leave about as fast as they come, so neither queue grows without bound.
        self._weights: dict[Callable[[], None], int] = {
            self._place_order: 28,
            self._take_payment: 24,
            self._ship_order: 25,
            self._cancel_order: 5,
            self._amend_order: 6,
            self._reprice_product: 3,
            self._review_credit: 2,
            self._sign_customer: 1,
            self._renumber_order: 2,
            self._place_order_and_withdraw_a_line: 2,
            self._abandon_checkout: 2,
        }

    def create(self, orders: int = 5000) -> None:
        """Create the tables, and fill them with three months of trade."""
        for table, columns in SCHEMA.items():
            self._execute(f"CREATE TABLE {table} ({columns})")
        opening = _now() - HISTORY
        self._insert("CUSTOMERS", [self._new_customer(opening) for _ in range(1 + orders // ORDERS_PER_CUSTOMER)])
        self._insert("PRODUCTS", [self._new_product(*kind) for kind in itertools.product(GOODS, MATERIALS, SIZES)])
        self._connection.commit()
        for first in range(0, orders, ORDERS_PER_COMMIT):
            numbers = range(first, min(first + ORDERS_PER_COMMIT, orders))
            self._insert_history([opening + HISTORY * (number / orders) for number in numbers])
            self._connection.commit()

    def step(self) -> None:
        """Run one transaction."""
        if not self._prices:
            raise RuntimeError("The shop has no tables yet; call create() first.")
        [transaction] = self._random.choices(list(self._weights), list(self._weights.values()))
        transaction()
        self._connection.commit()

    def run(self, stop: threading.Event, per_second: float = 20) -> None:
        """Trade at a steady rate until `stop` is set."""
        if per_second <= 0:
            raise ValueError("per_second must be above zero.")
        while not stop.is_set():
            next_step = time.monotonic() + 1 / per_second
            self.step()
            stop.wait(max(0, next_step - time.monotonic()))

    def close(self) -> None:
        if self._connection.is_healthy():
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    # Transactions. One that finds no order to work on places a new one.

    def _place_order(self) -> None:
        self._unpaid.append(self._insert_new_order())

    def _take_payment(self) -> None:
        if not self._unpaid:
            self._place_order()
            return
        order = self._unpaid.pop(0)
        self._insert("PAYMENTS", [self._new_payment(order, _now())])
        self._execute("UPDATE orders SET status = 'PAID' WHERE order_id = :1", order.order_id)
        self._unshipped.append(order)

    def _ship_order(self) -> None:
        if not self._unshipped:
            self._place_order()
            return
        order = self._unshipped.pop(0)
        self._execute(
            "UPDATE orders SET status = 'SHIPPED', shipped_on = :1 WHERE order_id = :2", _day(_now()), order.order_id
        )
        for line in order.lines:
            self._execute(
                "UPDATE products SET in_stock = in_stock - :1 WHERE product_id = :2", line.quantity, line.product_id
            )
        self._execute("UPDATE products SET in_stock = in_stock + 500 WHERE in_stock < 100")

    def _cancel_order(self) -> None:
        if not self._unpaid:
            self._place_order()
            return
        order = self._unpaid.pop(self._random.randrange(len(self._unpaid)))
        self._execute("DELETE FROM order_lines WHERE order_id = :1", order.order_id)
        self._execute("DELETE FROM orders WHERE order_id = :1", order.order_id)

    def _amend_order(self) -> None:
        order = self._some_unpaid_order()
        line = order.lines[0] = order.lines[0]._replace(quantity=order.lines[0].quantity + self._random.randint(1, 5))
        self._execute(
            "UPDATE order_lines SET quantity = :1 WHERE order_id = :2 AND line_no = :3",
            line.quantity,
            order.order_id,
            line.line_no,
        )
        self._execute(
            "UPDATE orders SET total = :1, note = :2 WHERE order_id = :3", order.total, self._note(), order.order_id
        )

    def _reprice_product(self) -> None:
        product_id = self._random.randint(1, len(self._prices))
        factor = Decimal(self._random.randint(95, 105)) / 100
        price = self._prices[product_id] = round(self._prices[product_id] * factor, 2)
        self._execute("UPDATE products SET price = :1 WHERE product_id = :2", price, product_id)

    def _review_credit(self) -> None:
        self._execute(
            "UPDATE customers SET credit_limit = :1 WHERE customer_id = :2", self._credit_limit(), self._some_customer()
        )

    def _sign_customer(self) -> None:
        self._insert("CUSTOMERS", [self._new_customer(_now())])

    def _renumber_order(self) -> None:
        """Reissue an order under a new number, which changes the primary key in two tables."""
        order = self._some_unpaid_order()
        old_id, order.order_id = order.order_id, next(self._order_ids)
        for table in ("orders", "order_lines"):
            self._execute(f"UPDATE {table} SET order_id = :1 WHERE order_id = :2", order.order_id, old_id)

    def _place_order_and_withdraw_a_line(self) -> None:
        order = self._insert_new_order()
        extra = self._new_line(len(order.lines) + 1)
        self._execute("SAVEPOINT before_extra_line")
        self._insert("ORDER_LINES", [(order.order_id, *extra)])
        self._execute(
            "UPDATE orders SET total = total + :1 WHERE order_id = :2",
            extra.quantity * extra.unit_price,
            order.order_id,
        )
        self._execute("ROLLBACK TO SAVEPOINT before_extra_line")
        self._unpaid.append(order)

    def _abandon_checkout(self) -> None:
        self._insert_new_order()
        self._connection.rollback()

    # Rows.

    def _insert_history(self, moments: Sequence[datetime]) -> None:
        """Orders are paid after a day and shipped after three, so the latest are still open."""
        now = _now()
        orders, lines, payments = [], [], []
        for moment in moments:
            order = self._new_order(moment)
            lines += order.line_rows()
            paid_at, shipped_at = moment + timedelta(days=1), moment + timedelta(days=3)
            if paid_at > now:
                orders.append(order.row("NEW"))
                self._unpaid.append(order)
                continue
            payments.append(self._new_payment(order, paid_at))
            if shipped_at > now:
                orders.append(order.row("PAID"))
                self._unshipped.append(order)
            else:
                orders.append(order.row("SHIPPED", _day(shipped_at)))
        self._insert("ORDERS", orders)
        self._insert("ORDER_LINES", lines)
        self._insert("PAYMENTS", payments)

    def _insert_new_order(self) -> Order:
        order = self._new_order(_now())
        self._insert("ORDERS", [order.row("NEW")])
        self._insert("ORDER_LINES", order.line_rows())
        return order

    def _some_unpaid_order(self) -> Order:
        if not self._unpaid:
            self._place_order()
        return self._random.choice(self._unpaid)

    def _some_customer(self) -> int:
        return self._random.randint(1, self._customer_count)

    def _new_customer(self, moment: datetime) -> tuple[object, ...]:
        self._customer_count += 1
        country, city, pattern, names = self._random.choice(MARKETS)
        company = f"{pattern.format(self._random.choice(names))} #{self._customer_count}"
        return (self._customer_count, company, country, city, self._credit_limit(), _day(moment))

    def _new_product(self, goods: str, material: str, size: str) -> tuple[object, ...]:
        product_id = len(self._prices) + 1
        price = self._prices[product_id] = Decimal(self._random.randint(150, 9000)) / 100
        weight_kg = Decimal(self._random.randint(5, 4000)) / 1000
        return (product_id, f"{goods}, {material}, {size}", price, weight_kg, self._random.randint(100, 600))

    def _new_order(self, moment: datetime) -> Order:
        lines = [self._new_line(line_no) for line_no in range(1, self._random.randint(1, 4) + 1)]
        return Order(next(self._order_ids), self._some_customer(), lines, self._note(), moment)

    def _new_line(self, line_no: int) -> Line:
        product_id = self._random.randint(1, len(self._prices))
        return Line(line_no, product_id, self._random.randint(1, 40), self._prices[product_id])

    def _new_payment(self, order: Order, moment: datetime) -> tuple[object, ...]:
        currency, rate = self._random.choice(list(EXCHANGE_RATES.items()))
        return (next(self._payment_ids), order.order_id, order.total, currency, Decimal(rate), moment)

    def _note(self) -> str | None:
        return self._random.choice(NOTES) if self._random.random() < 0.25 else None

    def _credit_limit(self) -> int | None:
        return self._random.choice((None, 5_000, 20_000, 75_000))

    # SQL.

    def _execute(self, sql: str, *binds: object) -> None:
        with self._connection.cursor() as cursor:
            cursor.execute(sql, binds)

    def _insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        for first in range(0, len(rows), ROWS_PER_CALL):
            batch = list(rows[first : first + ROWS_PER_CALL])
            placeholders = ", ".join(f":{number}" for number in range(1, len(batch[0]) + 1))
            # The driver binds a datetime as DATE, without its fraction, unless told otherwise.
            types = [oracledb.DB_TYPE_TIMESTAMP if isinstance(value, datetime) else None for value in batch[0]]
            with self._connection.cursor() as cursor:
                cursor.setinputsizes(*types)
                cursor.executemany(f"INSERT INTO {table} VALUES ({placeholders})", batch)


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _day(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)
