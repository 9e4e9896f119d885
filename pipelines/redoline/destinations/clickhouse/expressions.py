"""Parses and rewrites the SQL fragments that a config may hold, so that none can inject other SQL."""

import re
from collections.abc import Sequence

from redoline.core.column_names import find_column
from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.core.table import Column, Kind
from redoline.core.target import Cutoff, TtlRule
from redoline.destinations.clickhouse.client import literal, quote

_NAME = r"""(?P<name>[^\W\d][\w$#]*) | `(?P<ticked>[^`]+)` | "(?P<quoted>[^"]+)" """
_TOKEN = re.compile(
    rf"(?P<function>[A-Za-z]\w*\s*(?=\()) | {_NAME} | \d+ | '[^'\\]*' | [\s(),+%] | -(?!-) | /(?![*/]) | \*",
    re.VERBOSE,
)
_CODECS = r"\w+(?:\(\d+(?:,\s*\d+)?\))?(?:\s*,\s*\w+(?:\(\d+(?:,\s*\d+)?\))?)*"
_IN_A_YEAR = {
    "SECOND": 366 * 86400,
    "MINUTE": 366 * 1440,
    "HOUR": 366 * 24,
    "DAY": 366,
    "WEEK": 53,
    "MONTH": 12,
    "QUARTER": 4,
    "YEAR": 1,
}
_UNIT = "|".join(_IN_A_YEAR)
_TTL_RULE = re.compile(
    rf"""\s*(?P<cast>toDate(?:Time)?\()? (?:{_NAME}) (?(cast)\)) \s*\+\s*
    (?: (?:interval\s+)?(?P<amount>\d{{1,9}})\s*(?P<unit>{_UNIT})s?
      | toInterval(?P<called_unit>{_UNIT})\((?P<called_amount>\d{{1,9}})\) )
    (?: \s+delete | \s+(?P<action> to\s+(?:disk|volume)\s+'[\w-]+' | recompress\s+codec\({_CODECS}\) ) )?
    \s*(?:,|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
_LAST_SECOND = 2**32 - 1
# The count check looks back this far, and some releases know no time before 1900.
_LONGEST_YEARS = 100


def expression(route: Route, columns: Sequence[Column], text: str, setting: str) -> tuple[str, list[Column]]:
    """Return the expression with its columns quoted, and those columns."""
    sql, named, depth, at = "", [], 0, 0
    while at < len(text) and depth >= 0 and (token := _TOKEN.match(text, at)):
        at = token.end()
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if typed := _name_in(token):
            named.append(find_column(route, columns, typed, setting))
            sql += quote(named[-1].target_name)
        else:
            sql += token[0]
    if at < len(text) or depth:
        raise TableError(
            f"{route.source}: `{setting}` is not one expression of columns, functions and arithmetic: {text}",
            remedy="Write it like toYYYYMM(order_date).",
        )
    return sql, named


def codecs(route: Route, text: str) -> str:
    if not (found := re.fullmatch(rf"\s*(codec\s*\()?\s*({_CODECS})\s*(?(1)\))\s*", text, re.IGNORECASE)):
        raise TableError(f"{route.source}: {text} is not a list of codecs.", remedy="Write it like Delta, ZSTD(3).")
    # ClickHouse's codec names are case-sensitive.
    known = {name.upper(): name for name in ("Delta", "DoubleDelta", "Gorilla", "Default")}
    return re.sub(r"[A-Za-z]\w*", lambda name: known.get(name[0].upper(), name[0].upper()), found[2])


def ttl_rules(route: Route, columns: Sequence[Column]) -> tuple[TtlRule, ...]:
    """Accept only a column plus an interval, because the count check must find the same rows in Oracle."""
    text, rules, at = ",".join(route.ttl), [], 0
    times = [column for column in columns if column.kind in (Kind.TIMESTAMP, Kind.INSTANT)]
    while found := _TTL_RULE.match(text, at):
        at = found.end()
        column = find_column(route, times, _name_in(found), "ttl").name
        amount, unit = int(found["amount"] or found["called_amount"]), found["unit"] or found["called_unit"]
        rules.append(TtlRule(column=column, amount=amount, unit=unit.upper(), action=found["action"] or ""))
    if at < len(text) or sum(not rule.action for rule in rules) > 1:
        raise TableError(
            f"{route.source}: each rule of `ttl` must be a column plus a time, and only one may delete: {text}",
            remedy="Write it like order_date + INTERVAL 90 DAY, perhaps with TO VOLUME 'cold' or RECOMPRESS CODEC(..).",
        )
    if any(rule.amount > _LONGEST_YEARS * _IN_A_YEAR[rule.unit] for rule in rules):
        raise TableError(f"{route.source}: `ttl` is longer than {_LONGEST_YEARS} years.", remedy="Leave it out.")
    return tuple(rules)


def expiring_name(route: Route) -> str:
    """Return the column of the rule that deletes, as it was typed."""
    return next((_name_in(it) for it in _TTL_RULE.finditer(",".join(route.ttl)) if not it["action"]), "")


def due_time(rule: TtlRule, *names: str) -> str:
    """Return SQL for when the rule applies to a row, by the latest of these columns. For NULL it never does."""
    # A TTL is kept in 32 bits, into which the year 9999 must not wrap.
    seconds = (
        f"ifNull(toInt64(toDateTime64({name}, 0, 'UTC') + INTERVAL {rule.amount} {rule.unit}), {_LAST_SECOND})"
        for name in names
    )
    return f"toDateTime(least(greatest({', '.join(seconds)}, 1), {_LAST_SECOND}), 'UTC')"


def later_than(cutoff: Cutoff | None) -> str:
    if not cutoff:
        return "1"
    name = quote(cutoff.column.target_name)
    return f"({name} IS NULL OR {name} > toDateTime64({literal(cutoff.time)}, 0, 'UTC'))"


def _name_in(found: re.Match[str]) -> str:
    return found["name"] or found["ticked"] or found["quoted"] or ""
