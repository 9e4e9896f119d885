import pytest

from redoline.core.config.file import read_config
from redoline.core.errors import ConfigError
from redoline.destinations.clickhouse.engines import check_entry

CONFIG = """\
source:
  dsn: db:1521/PDB
  user: cdc
  password: s3cret
target:
  url: http://127.0.0.1:8123
tables:
  - SALES.%
  - source: SALES.ORDERS
    order_by: [customer_id]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "redoline.yaml"
        path.write_bytes(text.encode(encoding))
        return read_config(path, check_entry)

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CONFIG.replace("\n", "\r\n"), "utf-8"),
        (CONFIG, "utf-8-sig"),
        (CONFIG, "utf-16"),
        ("---\n# Sales\n\n" + CONFIG + "  -\n\nexclude:\n", "utf-8"),
        (CONFIG.replace("source:\n", "Source:\n").replace("dsn", "DSN"), "utf-8"),
        (CONFIG.replace("[customer_id]", "customer_id") + "    engine: Replacing\n", "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text, encoding):
    assert read(text, encoding) == read(CONFIG)


@pytest.mark.parametrize("password", ["0123", "no", "null", "1e3", "2020-01-01", "a$b", "12:30"])
def test_a_password_stays_text(read, password):
    assert read(CONFIG.replace("s3cret", password)).source.password.get_secret_value() == password


def test_a_variable_is_a_value_and_never_yaml(read, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a: [b\n#${OTHER}")
    config = read(CONFIG.replace("s3cret", "${PASSWORD}").replace("user: cdc", "user: $${PASSWORD}"))
    assert (config.source.user, config.source.password.get_secret_value()) == ("${PASSWORD}", "a: [b\n#${OTHER}")


@pytest.mark.parametrize(
    ("typed", "instead_of", "message"),
    [
        ("pasword", "password", "line 4: unknown key `pasword`; the nearest valid key is `password`"),
        ("orderby", "order_by", "line 10: unknown key `orderby`; the nearest valid key is `order_by`"),
        ("tabels", "tables", "line 7: unknown key `tabels`; the nearest valid key is `tables`"),
        ("", "  user: cdc\n", "line 1: `source.user` is missing"),
        ("dsn: other", "user: cdc", "line 3: `dsn` is given twice"),
        ("${UNSET_PASSWORD}", "s3cret", "line 4: the environment variable UNSET_PASSWORD is not set"),
        ("ORDERS", "SALES.%", "line 8: `tables.source`: 'ORDERS' is not SCHEMA.TABLE"),
        ("cdc/s3cret@db", "db:1521", "line 2: `source.dsn`: must not hold a login"),
        ("http://me:s3cret@", "http://", "line 6: `target.url`: must not hold a login"),
        ("engine: summing", "order_by: [customer_id]", "line 9: `tables`: engine summing needs `group_by`"),
        ("cursor: id", "order_by: [customer_id]", "line 9: `tables`: `cursor` needs `mode: poll`"),
        ("*s3cret", "s3cret", "line 4: not valid YAML"),
        ("!s3cret", "s3cret", "line 4: quote a value that starts with !"),
        ('"s3cret', "s3cret", "not valid YAML"),
        ("password:s3cret", "password: s3cret", "not valid YAML"),
        ("\tuser", "  user", "line 3: not valid YAML"),
        ("upload: {size: '1,5MiB'}\ntables:", "tables:", "line 7: `upload.size`: must be a size like"),
        ("upload: {events: 50.000}\ntables:", "tables:", "line 7: `upload.events`: must be a whole number"),
        ("verify: {minutes: inf}\ntables:", "tables:", "line 7: `verify.minutes`: Input should be a finite number"),
        ("exclude: SALES.TMP_*\ntables:", "tables:", "line 7: `exclude`: give one name in each entry, with %"),
        ("capture:\n  skip_users: ETL, BATCH\ntables:", "tables:", "line 8: `capture.skip_users`: must be a list of"),
        ("filter: city = 'New\xa0York'", "order_by: [customer_id]", "line 10: it has a no-break space"),
        ("dsn:\xa0", "dsn: ", "line 2: not valid YAML (mapping values are not allowed here); it has a no-break"),
        ("filter: city = 'Ko\u0308ln'", "order_by: [customer_id]", "line 10: an accent is stored apart"),
        ("&loop [*loop]", "[customer_id]", "nested more than 20 deep"),
    ],
)
def test_a_mistake_is_named_by_line_and_shows_no_password(read, typed, instead_of, message):
    with pytest.raises(ConfigError) as raised:
        read(CONFIG.replace(instead_of, typed))
    assert message in str(raised.value)
    assert "s3cret" not in str(raised.value).split("redoline.yaml")[-1]


@pytest.mark.parametrize(
    "repeated",
    [
        f"a: &a {'x' * 20_000}\nb: [{'*a,' * 300}]",
        f"a: &a {'x' * 20_000}\nb: [{'{*a : 1},' * 300}]",
        f"b: [{'${LONG},' * 300}]".replace("${LONG}", "'${LONG}'"),
        f"a: &a {{k: {'x' * 20_000}}}\nb: {{{'<<: *a,' * 300}}}",
    ],
    ids=["value", "key", "variable", "merge"],
)
def test_a_small_file_that_stands_for_a_huge_one_is_refused(read, monkeypatch, repeated):
    monkeypatch.setenv("LONG", "x" * 20_000)
    with pytest.raises(ConfigError, match=r"line 1\d: .*aliases.* 4 MiB"):
        read(CONFIG + repeated)
