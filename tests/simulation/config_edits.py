"""Edits of the config in a history, which its writer and its loads must take up while they run."""

import copy
import hashlib
from contextlib import closing, suppress

import yaml
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC

from redoline.core.errors import ConfigChangedError, TableError, TransientError
from redoline.discovery.manifest import discover
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.state.records import CHUNKS
from tests.simulation.model import is_looked_up
from tests.simulation.targets import LAYOUTS

# The model of the others' measures and events knows no masks.
HASHABLE = ("replacing", "merge", "collapsing", "coalescing")


class ConfigEdits:
    """One target has its notes hashed, if any can. Make this before the history's pipeline is taken."""

    def __init__(self, replica, faults, kind, random):
        self._replica, self._faults, self._random = replica, faults, random
        self._secret, self._hashed = self._new_secret(), None
        entries = [it for it in replica.config["tables"] if it["engine"] in HASHABLE]
        if entries and not is_looked_up(kind) and random.random() < 0.6:
            entry = random.choice(entries)
            entry["columns"], self._hashed = {"note": {"mask": "hash"}}, entry["target"]
            replica.configure(hash_secret=self._secret)
        self.count = 0

    def masked(self, route, rows):
        """Return the model's rows as the target must show them."""
        if route.name != self._hashed:
            return rows
        return [(*row[:2], row[2] and self._hash(row[2]), *row[3:]) for row in rows]

    def change_the_secret(self):
        """Reload under another secret, from a process of its own. Return the hashed route as it was and as it is."""
        if not self._hashed:
            return {}
        self._faults.arm(0, None)
        old, command = self._replica.route(self._hashed), self._command(hash_secret=(secret := self._new_secret()))
        with closing(command.pipeline.clickhouse()):
            try:
                discover(command.pipeline)
                plan = plan_load(command.pipeline, new := command.route(self._hashed), afresh=True)
            except (TableError, TransientError):  # so the user undoes the edit
                discover(self._command().pipeline)
                return {}
            self._secret = self._replica.config["hash_secret"] = secret
            with suppress(TableError, TransientError):  # the running process loads the rest
                chunks = self._random.sample(range(CHUNKS), self._random.choice([4, CHUNKS]))
                ChunkLoad(command.pipeline, plan, chunks).write_to(command.sinks[new.engine])
        self.count += 1
        return {old: new}

    def change_a_layout(self):
        """Give a live table another layout, for which the writer must rebuild it. Return its route then and now."""
        self._faults.arm(0, None)
        state, entry = self._replica.pipeline.state, self._random.choice(self._replica.config["tables"])
        old = self._replica.route(entry["target"])
        plan, cursor = state.plans([old]).get(old.id), state.cursors().get(old.id)
        is_as_configured = plan and cursor and plan.load_id == cursor.load_id and plan.target.route == old
        is_being_rebuilt = plan and plan.copies_outgoing
        if not is_as_configured or not (cursor.is_flowing or is_being_rebuilt) or "group_by" in entry:
            return {}
        for key in ("order_by", "partition_by"):
            entry.pop(key, None)
        entry |= self._random.choice(LAYOUTS)
        command = self._command()
        with closing(command.pipeline.clickhouse()):
            discover(command.pipeline)
        self.count += 1
        return {old: command.route(entry["target"])}

    def skip_a_user_for_a_moment(self, step):
        """A writer cannot take this up, so its step must stop before it moves a cursor."""
        self._faults.arm(0, None)
        before = self._replica.pipeline.state.cursors()
        self._command(capture={"skip_users": ["app"]})
        with suppress(ConfigChangedError, TransientError):
            step()
        assert self._replica.pipeline.state.cursors() == before, "the writer went on under an outdated `skip_users`"
        self._replica.path.write_text(yaml.safe_dump(self._replica.config, allow_unicode=True))
        self.count += 1

    def _command(self, **sections):
        command = copy.copy(self._replica)
        command.config = dict(self._replica.config)
        command.configure(**sections)
        return command

    def _new_secret(self):
        return f"secret {self._random.getrandbits(64):016x}"

    def _hash(self, text):
        mac = CMAC(AES(hashlib.sha256(self._secret.encode()).digest()))
        mac.update(text.encode())
        return mac.finalize().hex()
