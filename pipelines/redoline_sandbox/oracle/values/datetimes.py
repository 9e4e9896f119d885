"""The calendar, time zones and intervals. A moment counts nanoseconds from Julian day 0."""

import functools
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from redoline_sandbox.oracle.errors import OracleError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UNIX_EPOCH = 2_440_588 * DAY
_FIRST_GREGORIAN_DAY = 2_299_161
_END_OF_TIME = 5_373_485 * DAY

# Minutes east of UTC, or a region's name.
Zone = int | str


class Fields(NamedTuple):
    """The calendar fields of a date and time. There is no year 0: 1 BC is -1."""

    year: int
    month: int
    day: int
    hour: int = 0
    minute: int = 0
    second: int = 0
    nanosecond: int = 0


class Zoned(int):
    """A UTC moment that remembers its zone, yet compares as the instant."""

    zone: Zone

    @classmethod
    def at(cls, utc: int, zone: Zone) -> Self:
        moment = cls(utc)
        moment.zone = zone
        return moment

    @classmethod
    def from_wall(cls, wall: int, zone: Zone, abbreviation: str = "") -> Self:
        if isinstance(zone, int):
            return cls.at(wall - zone * MINUTE, zone)
        # Oracle reads a repeated hour as standard time, which is its second pass, unless it is told otherwise.
        passes = [_clamped(wall).replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (1, 0)]
        local = next((each for each in passes if abbreviation in ("", each.tzname())), None)
        if local is None:
            raise OracleError(1857, "not a valid time zone")
        moment = cls.at(wall - _minutes(local.utcoffset()) * MINUTE, zone)
        if moment.wall != wall:
            raise OracleError(1878, "specified field not found in datetime or interval")
        return moment

    @property
    def offset(self) -> int:
        if isinstance(self.zone, int):
            return self.zone
        return _minutes(_clamped(self).replace(tzinfo=UTC).astimezone(ZoneInfo(self.zone)).utcoffset())

    @property
    def abbreviation(self) -> str:
        if isinstance(self.zone, int):
            return ""
        return _clamped(self).replace(tzinfo=UTC).astimezone(ZoneInfo(self.zone)).tzname() or ""

    @property
    def wall(self) -> int:
        return self + self.offset * MINUTE


def _clamped(moment: int) -> datetime:
    seconds = min(max((moment - UNIX_EPOCH) // SECOND, -62_000_000_000), 253_402_000_000)
    return datetime(1970, 1, 1) + timedelta(seconds=seconds)


def _minutes(offset: timedelta | None) -> int:
    return int((offset or timedelta()).total_seconds() / 60)


def parse_zone(text: str) -> Zone:
    if match := re.fullmatch(r"([+-]?)(\d\d?):(\d\d)", text.strip()):
        minutes = (int(match[2]) * 60 + int(match[3])) * (-1 if match[1] == "-" else 1)
        if not -15 * 60 <= minutes <= 15 * 60:
            raise OracleError(1874, "time zone hour must be between -15 and 15")
        return minutes
    if text.strip().upper() not in _regions():
        raise OracleError(1882, "timezone region not found")
    return _regions()[text.strip().upper()]


@functools.cache
def _regions() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones()}


def zone_text(zone: Zone) -> str:
    if isinstance(zone, str):
        return zone
    return f"{'-' if zone < 0 else '+'}{abs(zone) // 60:02d}:{abs(zone) % 60:02d}"


def _day_number(year: int, month: int, day: int) -> int:
    shifted_year = year + (year < 0) + 4800 - (month < 3)
    days = day + (153 * ((month + 9) % 12) + 2) // 5 + 365 * shifted_year + shifted_year // 4
    if (year, month, day) < (1582, 10, 15):
        return days - 32083
    return days - shifted_year // 100 + shifted_year // 400 - 32045


@functools.lru_cache(maxsize=8192)
def _civil(day_number: int) -> tuple[int, int, int]:
    centuries, days = 0, day_number + 32082
    if day_number >= _FIRST_GREGORIAN_DAY:
        centuries = (4 * (day_number + 32044) + 3) // 146097
        days = day_number + 32044 - 146097 * centuries // 4
    years = (4 * days + 3) // 1461
    days -= 1461 * years // 4
    month = (5 * days + 2) // 153
    year = 100 * centuries + years - 4800 + month // 10
    return year - (year <= 0), (month + 2) % 12 + 1, days - (153 * month + 2) // 5 + 1


def split(moment: int) -> Fields:
    day, time = divmod(moment, DAY)
    seconds, nanosecond = divmod(time, SECOND)
    return Fields(*_civil(day), seconds // 3600, seconds // 60 % 60, seconds % 60, nanosecond)


def join(fields: Fields) -> int:
    year, month, day, hour, minute, second, nanosecond = fields
    return _day_number(year, month, day) * DAY + hour * HOUR + minute * MINUTE + second * SECOND + nanosecond


def days_in_month(year: int, month: int) -> int:
    return 31 if month == 12 else _civil(_day_number(year, month + 1, 1) - 1)[2]


def in_range(moment: int) -> int:
    if not 366 * DAY <= moment < _END_OF_TIME:
        raise bad_year()
    return moment


def bad_year() -> OracleError:
    return OracleError(1841, "(full) year must be between -4713 and +9999, and not be 0")


def add_months(moment: int, months: int, *, clamp: bool) -> int:
    """ADD_MONTHS clamps to the month's end; adding an interval fails there instead."""
    old = split(moment)
    year, month = divmod((old.year + (old.year < 0)) * 12 + old.month - 1 + months, 12)
    year -= year <= 0
    last = days_in_month(year, month + 1)
    if old.day > last and not clamp:
        raise OracleError(1839, "date not valid for month specified")
    at_end = old.day > last or (clamp and old.day == days_in_month(old.year, old.month))
    return in_range(join(old._replace(year=year, month=month + 1, day=last if at_end else old.day)))


def round_fraction(nanoseconds: int, digits: int) -> int:
    unit: int = 10 ** (9 - digits)
    size = (abs(nanoseconds) + unit // 2) // unit * unit
    return -size if nanoseconds < 0 else size


def ym_text(months: int, precision: int) -> str:
    return f"{'-' if months < 0 else '+'}{abs(months) // 12:0{precision}d}-{abs(months) % 12:02d}"


def ds_text(nanoseconds: int, precision: int, scale: int) -> str:
    days, time = divmod(abs(nanoseconds), DAY)
    *_, hour, minute, second, fraction = split(time)
    text = f"{'-' if nanoseconds < 0 else '+'}{days:0{precision}d} {hour:02d}:{minute:02d}:{second:02d}"
    return f"{text}.{fraction:09d}"[: len(text) + scale + bool(scale)]


_UNITS = {"YEAR": 12, "MONTH": 1, "DAY": DAY, "HOUR": HOUR, "MINUTE": MINUTE, "SECOND": SECOND}
_LIMITS = {"MONTH": 12, "HOUR": 24, "MINUTE": 60, "SECOND": 60}


def unit_size(unit: str) -> int:
    if unit.upper() not in _UNITS:
        raise OracleError(1760, "illegal argument for function")
    return _UNITS[unit.upper()]


def parse_interval(text: str, first: str, last: str) -> int:
    names = list(_UNITS)
    units = names[names.index(first) : names.index(last) + 1]
    match = re.fullmatch(r"([+-]?)(\d+(?:[- :]\d+)*)(?:\.(\d{1,9}))?", text.strip())
    parts = [int(part) for part in re.split("[- :]", match[2])] if match else []
    if not match or len(parts) != len(units):
        raise OracleError(1867, "the interval is invalid")
    if any(part >= _LIMITS[unit] for part, unit in zip(parts[1:], units[1:], strict=True)):
        raise OracleError(1867, "the interval is invalid")
    size = sum(part * _UNITS[unit] for part, unit in zip(parts, units, strict=True))
    size += int((match[3] or "").ljust(9, "0"))
    return -size if match[1] == "-" else size
