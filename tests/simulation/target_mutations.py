"""Ways to take ClickHouse's acknowledgement, or its silence, at its word, put back on purpose."""

from unittest.mock import patch

from redoline.destinations.clickhouse.engines.replacing import Replacing
from redoline.destinations.clickhouse.parts import Parts
from redoline.runtime.lost_writes import _Look


def never_notice_lost_parts():
    return [patch.object(Parts, "lacks_any_of", lambda *_: False), patch.object(_Look, "lacks_the_new_rows", False)]


def let_late_inserts_in():
    return [patch.object(Replacing, "refuse_late_inserts", lambda *_, **__: None)]


TARGET_MUTATIONS = dict.fromkeys([never_notice_lost_parts, let_late_inserts_in], "replacing")
