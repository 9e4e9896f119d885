"""Damage and lost logs in a history, and the verifications and repairs that must make up for them."""

from contextlib import suppress
from unittest.mock import patch

from redoline.core.errors import ClickHouseError, TableError
from redoline.operations.verification import verify
from redoline.operations.verification.repair import repair
from tests.proving.support import alter


class Healing:
    def __init__(self, replica, sinks, random):
        self._replica, self._random = replica, random
        self._verifier = verify.Verifier(replica.pipeline, sinks)
        self._slice_rows = random.choice([3, 1000])
        # Routes whose copy is wrong now, and those whose history is no longer every change.
        self.damaged, self.touched = set(), set()
        self.has_lost_logs = False
        self.verified = self.repaired = 0

    def lose_logs(self):
        self._replica.app.execute("BEGIN sandbox.purge_logs; END;")
        self.has_lost_logs = True

    def damage(self):
        for route in self._some(lambda _, cursor: cursor.is_flowing):
            columns = self._replica.pipeline.state.plans([route])[route.id].target.stored.columns
            key, last, share = columns[0].target_name, columns[-1].target_name, self._random.randrange(3)
            harm = f"UPDATE `{last}` = '7'" if share and route.engine == "replacing" else "DELETE"
            with suppress(ClickHouseError):  # DDL may be half applied
                self.damaged.add(route)
                self.touched.add(route)
                alter(self._replica, route.name, f"{harm} WHERE ifNull(`{key}`, 0) % 3 = {share}")

    def verify(self):
        for route in self._some(lambda route, it: it.is_flowing and not it.gap and route not in self.damaged):
            with self._slices(), suppress(TableError):
                done = self._verifier.verify(route, self._random.choice(["sums", "checksums"]), afresh=True)
                is_excused = self.cursors()[route].awaits_repair  # an anomaly may have struck meanwhile
                assert not done.found.differences or is_excused, f"a false alarm on {route.name}: {done.found}"
                self.verified += not done.stopped

    def repair_some(self):
        for route in self._some(self.needs_repair):
            self.repair(route)

    def repair(self, route):
        self.touched.add(route)
        with self._slices(), suppress(TableError):
            # Damage behind an unfinished pass is for the next one to find.
            if not repair(self._verifier, route, afresh=route in self.damaged).stopped:
                self.damaged.discard(route)
                self.repaired += 1

    def is_owed_a_repair(self):
        return any(it.awaits_repair for it in self.cursors().values())

    def needs_repair(self, route, cursor):
        return cursor.is_live and (cursor.loss or cursor.awaits_repair or route in self.damaged)

    def cursors(self):
        state = self._replica.pipeline.state
        stored, plans = state.cursors(), state.plans(state.routes())
        return {it: plans[it.id].cursor_from(stored.get(it.id)) for it in state.routes() if it.id in plans}

    def _some(self, is_wanted):
        routes = [route for route, cursor in self.cursors().items() if is_wanted(route, cursor)]
        return self._random.sample(routes, min(len(routes), 1))

    def _slices(self):
        return patch.object(verify, "FIRST_SLICE_ROWS", self._slice_rows)
