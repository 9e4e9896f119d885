"""The suite proves the printed grants only if its user holds no others. These tests need no real server."""

import re

import pytest

from redoline.core.config.file import read_config
from redoline.operations.preflight import check_everything
from redoline.sources.oracle.setup_script import deployment_named, setup_script
from tests.real_servers.capture_user import FOLDER, WHOLE_SCRIPT, make_capture_user


def grants_to_cdc(script):
    return sorted(re.findall(r"(?im)^GRANT [^;]* TO [^;]*\b(?:cdc|public)\b[^;]*;", script))


def test_the_test_servers_grant_just_what_the_script_prints():
    config = read_config(FOLDER / "redoline.yaml")

    printed = grants_to_cdc(setup_script(deployment_named("pdb", config), config))

    assert printed
    assert grants_to_cdc(WHOLE_SCRIPT) == printed


@pytest.mark.parametrize("oracle_options", [{"profile": "pdb", "release": "23ai"}], ids=["as Oracle Free"])
def test_that_user_passes_check(replica):
    make_capture_user(replica.oracle)
    replica.commit("CREATE TABLE items (id NUMBER(9) PRIMARY KEY)", "GRANT SELECT, FLASHBACK ON items TO cdc")
    replica.configure(source={"password": "cdc"})

    assert check_everything(replica.pipeline)[1] == []
    assert replica.oracle.session("cdc").execute("SELECT role FROM session_roles") == []
