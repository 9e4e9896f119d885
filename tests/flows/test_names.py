"""Table names as people type them, in the config and on the command line."""

import pytest
import yaml

from redoline.core.errors import ConfigError
from redoline.discovery.manifest import discover
from redoline.discovery.matching import tables_named
from tests.export.support import Store

pytestmark = pytest.mark.parametrize("oracle_options", [{"profile": "pdb"}], ids=["pdb"])


@pytest.fixture
def staff(replica):
    replica.commit(*(f"CREATE TABLE {it} (id NUMBER(9) PRIMARY KEY)" for it in ("emp", '"Emp"', '"a.b"')))
    return replica


def discovered(replica, text):
    rest = {key: it for key, it in replica.config.items() if key != "tables"}
    replica.path.write_text(yaml.safe_dump(rest) + text)
    return sorted(it.source.name for it in discover(replica.pipeline).routes)


def test_the_config_takes_names_as_typed(staff):
    for text, names in {
        "tables: app.emp": ["EMP"],
        'tables:\n  - "APP"."Emp"  # as in SQL\n  - APP."a.b"': ["Emp", "a.b"],
        'tables: ["APP"."Emp", {source: "APP".emp}]': ["EMP", "Emp"],
        """tables: '"APP"."Emp"'""": ["Emp"],
        'tables: orclpdb1.APP.%\nexclude: "ORCLPDB1"."APP"."Emp"': ["EMP", "a.b"],
    }.items():
        assert discovered(staff, text) == names, text


@pytest.mark.parametrize("text", ["tables: OTHER.APP.%", "tables: APP.%\nexclude: OTHER.APP.EMP"])
def test_another_pdb_is_refused(staff, text):
    with pytest.raises(ConfigError, match="names the database OTHER, but Redoline is connected to ORCLPDB1"):
        discovered(staff, text)


def test_commands_take_the_same_names(staff):
    staff.sync()
    state = staff.pipeline.state

    def named(typed):
        return sorted(it.name for it in tables_named(state, state.all_routes(), [typed]))

    assert named("app.emp") == named("ORCLPDB1.APP.EMP") == named("emp") == ["emp"]
    assert named('"APP"."Emp"') == named('orclpdb1.app."Emp"') == ["Emp"]
    assert named(f"{staff.database.upper()}.A.B") == ["a.b"]
    assert named("ORCLPDB1.APP.%") == ["Emp", "a.b", "emp"]
    with pytest.raises(ConfigError, match="shell leaves the quotes on"):
        named("APP.Emp")
    with pytest.raises(ConfigError, match="connected to ORCLPDB1"):
        named("OTHER.APP.EMP")
    assert len(Store(staff).export(table="ORCLPDB1.APP.EMP")) == 1
    with pytest.raises(ConfigError, match="connected to ORCLPDB1"):
        Store(staff).export(table="OTHER.APP.EMP")
