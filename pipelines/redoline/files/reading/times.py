"""Reads a file's dates and timestamps."""

import re
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of, is_valid, null_unless
from redoline.core.numbers import longest
from redoline.core.table import Column, Kind
from redoline.core.values import arrow_type, to_arrow_type
from redoline.files.reading.conventions import Conventions
from redoline.files.reading.date_formats import EVIDENT, matching
from redoline.files.reading.errors import RefusedValueError
from redoline.files.reading.options import ImportOptions
from redoline.files.reading.rows import Flags, Numbers
from redoline.files.reading.shapes import Fields, fields_of
from redoline.files.reading.zones import instants, wall_clocks, zone_named

_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_LONGEST_SHAPE = 100
_SHORT_YEARS = (
    *("DD-MON-RR", "RR-MON-DD", "DDMONRR", "RRMONDD", "MON DD RR"),
    *("DD-MM-RR", "MM-DD-RR", "RR-MM-DD", "DDMMRR", "MMDDRR", "RRMMDD"),
)
_DAY = 86400
# The day on which each month of the years 0 to 10000 begins, counted from 1970.
_MONTH_STARTS = np.arange("0000-01", "10001-01", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
_YEARS_1_TO_9999 = range(_MONTH_STARTS[12] * _DAY, _MONTH_STARTS[-12] * _DAY)
_NANOSECOND_SPAN = range(-(2**63 // 10**9), 2**63 // 10**9)


def from_text(column: Column, text: pa.Array, conventions: Conventions) -> pa.Array:
    if _is_for_arrow(column, text, conventions.options):
        with suppress(ValueError):
            return to_arrow_type(column, text)
    seconds, nanos, valid = np.zeros(len(text), np.int64), np.zeros(len(text), np.int64), is_valid(text)
    text = text.drop_null()
    places = np.flatnonzero(valid)
    for rows, fields in fields_of(text, partial(_parsed, column, conventions)):
        seconds[places[rows]], nanos[places[rows]] = _read(column, fields, conventions.options)
    return _typed(column, seconds, nanos, valid)


def from_times(column: Column, values: pa.Array, options: ImportOptions) -> pa.Array:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("s"))
    per_second, zone = 10 ** _PLACES[values.type.unit], values.type.tz
    seconds, fraction = np.divmod(np.asarray(values.cast(pa.int64()).fill_null(0)), per_second)
    if column.kind is Kind.INSTANT and not zone:
        seconds = instants(seconds, _given_zone(options))
    elif column.kind is Kind.TIMESTAMP and zone:
        seconds = _without_zone(seconds, options, is_utc=zone in ("UTC", "Etc/UTC", "+00:00"))
    return _typed(column, seconds, fraction * (10**9 // per_second), is_valid(values))


def _is_for_arrow(column: Column, text: pa.Array, options: ImportOptions) -> bool:
    """Tell whether Arrow's faster parser of ISO dates is sure to agree with ours on these values."""
    if column.kind is Kind.INSTANT or column.travels_as_text or options.date_format or options.timestamp_format:
        return False
    offsets, data = buffers_of(text)
    if data[4:5].tobytes() != b"-" or longest(text) > _LONGEST_SHAPE:
        return False
    starts = offsets[:-1][np.diff(offsets) >= 4]
    return bool((data[starts] | data[starts + 1] != ord("0")).all())  # Arrow has a year 0


def _parsed(column: Column, conventions: Conventions, shape: str) -> re.Match[str]:
    options, shape = conventions.options, shape[:_LONGEST_SHAPE].upper()
    models, flag = [options.date_format, options.timestamp_format], "--date-format"
    if column.oracle_type != "DATE":
        models, flag = models[::-1], "--timestamp-format"
    if found := matching(shape, *filter(None, models), *EVIDENT):
        return found
    if any(models):
        raise RefusedValueError(f"it is not in the format {models[0] or models[1]}", remedy=f"Correct it, or {flag}.")
    if matching(shape, "DD-MM-YYYY"):
        # No territory puts the month first and writes dots.
        model = conventions.day_order or ("DD-MM-YYYY" if re.match(r"00?\.", shape) else None)
        if model and (found := matching(shape, model)):
            return found
        raise RefusedValueError(
            "no date in the file shows whether the day or the month comes first",
            remedy=f"Give {flag} DD/MM/YYYY or {flag} MM/DD/YYYY.",
        )
    if readings := [it for it in _SHORT_YEARS if matching(shape, it)]:
        mark = next(iter(re.findall("[-/.]", shape)), "-")
        formats = " or ".join(repr(it.replace("-", mark)) for it in readings)
        raise RefusedValueError(
            "its year has two digits",
            remedy=f"Give its format: {flag} {formats}, where RR stands for 1950 to 2049. "
            "Or spool with four-digit years and the time of day.",
        )
    raise RefusedValueError(
        "it is not a date in a known format", remedy=f"Give its format with {flag}. If it stands for NULL, use --null."
    )


def _read(column: Column, fields: Fields, options: ImportOptions) -> tuple[Numbers, Numbers]:
    """Return the seconds since 1970, and the nanoseconds."""
    has, number = fields.has, fields.number
    year = number("year") if "year" in has else number("rounded_year") + number("short_year") + 2000
    if "rounded_year" in has:
        year -= 100 * (year >= 2050)
    month = number("month") + fields.named_month
    day, hour, minute, second = map(number, ("day", "hour", "minute", "second"))
    months = year * 12 + month - 1
    is_real = year.min() > 0 and month.min() > 0 and month.max() <= 12 and day.min() > 0
    if not is_real or ((days := _MONTH_STARTS[months] + day - 1) >= _MONTH_STARTS[months + 1]).any():
        raise RefusedValueError("there is no such day", remedy="Correct it, or name its format with --date-format.")
    if hour.max() > (12 if "half" in has else 23) or max(minute.max(), second.max()) > 59:
        raise RefusedValueError("there is no such time of day")
    if "half" in has:
        hour = hour % 12 + 12 * fields.is_afternoon
    elif "twelve" in has:
        raise RefusedValueError("HH is a 12-hour clock, but it has no AM or PM", remedy="Use HH24 in the format.")
    clocks = days * _DAY + hour * 3600 + minute * 60 + second
    return _in_utc(column, clocks, fields, options), number("fraction") * 10 ** (9 - len(has.get("fraction", "")))


def _in_utc(column: Column, clocks: Numbers, fields: Fields, options: ImportOptions) -> Numbers:
    has, hours, minutes = fields.has, fields.number("zone_hour"), fields.number("zone_minute")
    if hours.max() > 14 or minutes.max() > 59:
        raise RefusedValueError("there is no such time zone")
    offset = (hours * 3600 + minutes * 60) * (-1 if has.get("sign") == "-" else 1)
    zone = zone_named(has["region"]) if "region" in has else None
    if "region" in has and not zone:
        raise RefusedValueError("its time zone is unknown", remedy="Spool it with a format that ends in TZH:TZM.")
    if column.kind is Kind.TIMESTAMP and not ("sign" in has or zone):
        return clocks
    if "sign" in has:
        seconds = clocks - offset
    else:
        seconds = instants(clocks, zone or _given_zone(options), has.get("abbreviation", ""))
    if column.kind is Kind.TIMESTAMP:
        return _without_zone(seconds, options, is_utc=not offset.any() and zone in (None, "UTC"))
    return seconds


def _given_zone(options: ImportOptions) -> str:
    if zone := zone_named(options.time_zone or ""):
        return zone
    raise RefusedValueError(
        "it has no time zone", remedy="Name that of the session which wrote it, as in --time-zone Europe/Berlin."
    )


def _without_zone(seconds: Numbers, options: ImportOptions, *, is_utc: bool) -> Numbers:
    """Return what a column that has no zone holds for these instants."""
    if options.time_zone:
        return wall_clocks(seconds, _given_zone(options))
    if is_utc:
        return seconds
    raise RefusedValueError(
        "it has a time zone, and the column has none",
        remedy="Name the zone of the column's times, as in --time-zone Europe/Berlin, or write it without the zone.",
    )


def _typed(column: Column, seconds: Numbers, nanos: Numbers, valid: Flags) -> pa.Array:
    if nanos.any() and (nanos % 10 ** (9 - column.scale)).any():
        raise RefusedValueError(f"its seconds have more than {column.scale} decimal places")
    is_narrow = column.scale > 6 and not column.travels_as_text
    span = _NANOSECOND_SPAN if is_narrow else _YEARS_1_TO_9999
    if seconds.min() < span.start or seconds.max() >= span.stop:
        if is_narrow:
            raise RefusedValueError("it is not within 1677-09-22 to 2262-04-11", remedy="Give the column `on_unfit`.")
        raise RefusedValueError("it is not within the years 1 to 9999")
    if column.travels_as_text:
        clock = null_unless(valid, pa.array(seconds, pa.timestamp("s"))).cast(pa.string())
        fraction = pc.ascii_lpad(pa.array(nanos).cast(pa.string()), 9, "0")
        return to_arrow_type(column, pc.binary_join_element_wise(clock, fraction, "."))
    per_second = 10 ** _PLACES[arrow_type(column).unit]
    return null_unless(valid, pa.array(seconds * per_second + nanos // (10**9 // per_second), arrow_type(column)))
