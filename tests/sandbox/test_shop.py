import threading
import time
from collections import Counter

import oracledb
import pytest

from redoline_sandbox.oracle import OracleServer
from redoline_sandbox.shop import Shop


@pytest.fixture
def dsn():
    with OracleServer(capture_password="unused") as server:
        yield server.dsn


def select(dsn, sql):
    """Read on a connection of its own, which sees only what the shop committed."""
    with oracledb.connect(user="app", password="app", dsn=dsn) as connection:
        return connection.cursor().execute(sql, fetch_decimals=True).fetchall()


def assert_the_books_balance(dsn):
    orders = select(dsn, "SELECT order_id, status, total FROM orders")
    line_totals = Counter()
    for order_id, quantity, unit_price in select(dsn, "SELECT order_id, quantity, unit_price FROM order_lines"):
        line_totals[order_id] += quantity * unit_price

    assert dict(line_totals) == {order_id: total for order_id, _, total in orders}
    assert sorted(select(dsn, "SELECT order_id, amount FROM payments")) == sorted(
        (order_id, total) for order_id, status, total in orders if status != "NEW"
    )


def test_a_new_shop_has_a_history_in_every_table(dsn):
    with Shop(dsn) as shop:
        shop.create()

    assert all(select(dsn, f"SELECT COUNT(*) FROM {table}") != [(0,)] for table in shop.tables)
    orders = select(dsn, "SELECT status, ordered_at FROM orders")
    assert len(orders) == 5000
    assert {status for status, _ in orders} == {"NEW", "PAID", "SHIPPED"}
    assert any(ordered_at.microsecond for _, ordered_at in orders)
    assert any("株式会社" in company for (company,) in select(dsn, "SELECT company FROM customers"))
    assert_the_books_balance(dsn)


@pytest.mark.parametrize("orders", [0, 200])
def test_the_books_balance_after_every_kind_of_transaction(dsn, orders):
    with Shop(dsn) as shop:
        shop.create(orders)
        for _ in range(400):
            shop.step()

    assert_the_books_balance(dsn)


def test_the_seed_decides_the_trade():
    def trade(seed):
        with OracleServer(capture_password="unused") as server, Shop(server.dsn, seed) as shop:
            shop.create(orders=20)
            for _ in range(30):
                shop.step()
            return sorted(select(server.dsn, "SELECT order_id, customer_id, status, total FROM orders"))

    assert trade(1) == trade(1) != trade(2)


def test_it_trades_until_told_to_stop(dsn):
    stop = threading.Event()
    with Shop(dsn) as shop:
        shop.create(orders=0)
        trading = threading.Thread(target=shop.run, args=(stop, 200), daemon=True)
        trading.start()
        while trading.is_alive() and not select(dsn, "SELECT payment_id FROM payments"):
            time.sleep(0.02)
        assert trading.is_alive()

        stop.set()
        trading.join(10)

        assert not trading.is_alive()


def test_a_step_before_create_says_what_to_do(dsn):
    with Shop(dsn) as shop, pytest.raises(RuntimeError, match="create"):
        shop.step()
