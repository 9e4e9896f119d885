"""What ClickHouse and the network do to a history: a power cut, and inserts that land late."""

import time
from contextlib import suppress

from redoline.core.errors import ClickHouseError
from redoline.destinations.clickhouse.client import Client, literal
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import stage_table
from tests.support.faults import FaultyClient


class UnreliableClient(FaultyClient):
    """Some of its inserts are also held up on the way, and its server can seem to have restarted."""

    def __init__(self, config, faults, random):
        super().__init__(config, faults)
        self._random, self.held, self.restarted_at = random, [], 0

    def insert(self, table, batches, *how):
        # Those of loads and batches can do less harm, and are many.
        if not table.name.startswith(("_redoline", "redoline")) or self._random.random() < 0.05:
            self.held.append((table, batches, *how))
        super().insert(table, batches, *how)

    def system_rows(self, sql, about=None):
        return super().system_rows(sql.replace("uptime()", f"(toInt64(now()) - {self.restarted_at})"), about)


class TargetFaults:
    def __init__(self, replica, client, healing, random):
        self._replica, self._client, self._healing, self._random = replica, client, healing, random
        self.lost_parts = self.late_inserts = 0

    def land_late_inserts(self):
        """Each may have been tried several times, and so may land again."""
        for insert in self._random.sample(self._client.held, min(len(self._client.held), 5)):
            self.late_inserts += 1
            with suppress(ClickHouseError):
                Client.insert(self._replica.client, *insert)

    def cut_the_power(self):
        """One table loses its newest parts. Nobody tells the product, and nobody asks it for a repair."""
        flowing = [(route, it) for route, it in self._healing.cursors().items() if it.is_flowing and it.blocks]
        for route, cursor in self._random.sample(flowing, min(len(flowing), 1)):
            kept = [stage_table(route, cursor.load_id)] if ENGINES[route.engine].keeps_stage else []
            table = self._random.choice([live_table(route), *kept])
            parts = self._replica.client.rows(
                f"SELECT name FROM system.parts WHERE {table.is_it('table')} AND active AND rows > 0 "
                "AND NOT startsWith(name, 'patch') ORDER BY max_block_number DESC"
            )
            for (part,) in parts[:-1][: self._random.randint(1, 3)]:
                self._healing.touched.add(route)
                self._client.restarted_at = int(time.time())
                with suppress(ClickHouseError):  # it may have been merged since
                    self._replica.client.execute(f"ALTER TABLE {table.sql} DROP PART {literal(part)}")
                    self.lost_parts += 1
