"""What the config comes to hide does not stay unnoticed in the copy that a renamed table has left behind."""

import re

import pytest

from tests.commands.test_hidden_values import Commands
from tests.routes.test_hiding_later import HIDINGS, PEOPLE, SETTING_ASIDE, person, traces


@pytest.mark.parametrize(
    ("source", "mode"), [("APP.%", "cdc"), ("APP.STAFF", "cdc"), ("APP.%", "poll")], ids=["gone", "unnamed", "polled"]
)
def test_a_reload_does_not_pass_over_the_copy_under_a_former_name(replica, source, mode):
    run, entry = Commands(replica), {"source": "APP.%", "mode": mode, "columns": SETTING_ASIDE}
    replica.commit(PEOPLE, person(1), person(2, age=999))
    replica.configure(tables=[entry], archive={"path": "archive"})
    run("sync")
    replica.commit("ALTER TABLE people RENAME TO staff")
    run("sync")
    run("reload", "staff")  # it hides nothing yet
    assert {"people", "people_exceptions"} <= set(traces(replica))

    replica.configure(tables=[entry | {"source": source} | HIDINGS["exclusion"]])
    run("reload", "staff", status=1)
    replica.client.execute(re.search(r"DROP\s+TABLE\s+\S+", run.output)[0])
    run("sync")

    assert traces(replica) == []
