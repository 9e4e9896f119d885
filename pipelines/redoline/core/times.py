"""Reads Oracle's text for timestamps and intervals."""

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.numbers import fields_of, longest
from redoline.core.unfit import UnfitError

_SECONDS_LENGTH = len("2000-01-01 00:00:00")
_OFFSET_LENGTH = len(" +00:00")
_TIME = r"^ ?(?P<era>-?)(?P<clock>\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?P<fraction>\.\d*)? ?(?P<offset>[+-]\d\d:\d\d)?$"
_MONTHS = r"^(?P<sign>[+-]?)(?P<years>\d{1,9})-(?P<months>0?\d|1[01])$"
_SECONDS = (
    r"^(?P<sign>[+-]?)(?P<days>\d{1,9}) (?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]?\d):(?P<seconds>[0-5]?\d)"
    r"(?:\.(?P<fraction>\d{0,9}))?$"
)
_NO_INTERVAL = "it is not an interval of that kind"


def to_timestamp(text: pa.Array, places: int, wanted: pa.DataType, *, zoned: bool) -> pa.Array:
    text = pc.ascii_ltrim(text, " ")  # SYYYY leaves room for a minus sign
    try:
        if not zoned:
            return _clock(text, places).cast(pa.timestamp(wanted.unit)).view(wanted)
        # Text without an offset is in the session's zone, which is UTC.
        has_offset = pc.starts_with(_slice(text, -_OFFSET_LENGTH), " ")
        offset = pc.if_else(has_offset, _slice(text, 1 - _OFFSET_LENGTH), "Z")
        clock = _clock(pc.if_else(has_offset, _slice(text, 0, -_OFFSET_LENGTH), text), places)
        return pc.binary_join_element_wise(clock, offset, "").cast(wanted)
    except pa.ArrowInvalid:
        span = "1677-09-22 to 2262-04-11" if wanted.unit == "ns" else "the years 1 to 9999"
        raise UnfitError(f"it is not a Gregorian date within {span}") from None


def canonical_time(text: pa.Array) -> pa.Array:
    """Format times of any year so that equal values have equal text: in UTC, without trailing zeros."""
    era, clock, fraction, offset = fields_of(text, _TIME, "it is not a date, or has a time zone that cannot be read")
    if (shifts := pc.and_(pc.not_equal(offset, ""), pc.equal(era, "")).fill_null(False)).true_count:
        instants = pc.binary_join_element_wise(clock, offset, "").filter(shifts).cast(pa.timestamp("s", "UTC"))
        clock = pc.replace_with_mask(clock, shifts, instants.view(pa.timestamp("s")).cast(pa.string()))
    return pc.binary_join_element_wise(era, clock, pc.ascii_rtrim(pc.ascii_rtrim(fraction, "0"), "."), "")


def to_months(text: pa.Array) -> pa.Array:
    sign, years, months = fields_of(text, _MONTHS, _NO_INTERVAL)
    total = _counted(years, (12, months))
    return pc.if_else(pc.equal(sign, "-"), pc.negate(total), total)


def to_seconds(text: pa.Array, wanted: pa.DataType) -> pa.Array:
    sign, days, hours, minutes, seconds, fraction = fields_of(text, _SECONDS, _NO_INTERVAL)
    whole = _counted(days, (24, hours), (60, minutes), (60, seconds)).cast(pa.string())
    return pc.binary_join_element_wise(sign, whole, ".", fraction, "").cast(wanted)


def _clock(text: pa.Array, places: int) -> pa.Array:
    """Drop the zeros that pad the fraction, as Arrow refuses more places than its unit has."""
    length = _SECONDS_LENGTH + (places + 1 if places else 0)
    most = longest(text)
    if most > length:
        if longest(pc.ascii_ltrim(_slice(text, length), ".0")):
            raise UnfitError(f"it has more than {places} decimal places, or a time zone that cannot be read")
        text = _slice(text, 0, length)
    return pc.ascii_rtrim(text, ".") if most > _SECONDS_LENGTH else text


def _slice(text: pa.Array, start: int, stop: int = 2**31) -> pa.Array:
    return pc.binary_slice(text.view(pa.binary()), start, stop).view(pa.string())


def _counted(leading: pa.Array, *smaller: tuple[int, pa.Array]) -> pa.Array:
    """Sum the fields in the smallest unit. Each of `smaller` pairs a field with its base, such as 60 for minutes."""
    total = leading.cast(pa.int64())
    for base, field in smaller:
        total = pc.add(pc.multiply(total, base), field.cast(pa.int64()))
    return total


def in_utc(host_zone: str, host_times: object) -> pa.Array:
    """Convert the redo's wall-clock times to UTC. The hour that repeats in autumn is read as its first occurrence."""
    zoned = pc.assume_timezone(
        pa.array(host_times).cast(pa.timestamp("s")), host_zone, ambiguous="earliest", nonexistent="latest"
    )
    return zoned.cast(pa.timestamp("s", "UTC"))
