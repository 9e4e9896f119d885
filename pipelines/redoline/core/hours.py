"""Hours of the week in a named time zone, such as `Mon-Fri 22:00-06:00 Europe/Berlin`."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
_HOURS = re.compile(rf"(?:([a-z]{{3,}})(?: ?- ?([a-z]{{3,}}))? )?{_CLOCK} ?- ?{_CLOCK} (\S+)")
_MINUTES_A_DAY = 24 * 60
_HOW = "must be hours with their zone, like 22:00-06:00 UTC or Mon-Fri 08:00-18:00 Europe/Berlin"


@dataclass(frozen=True)
class Hours:
    """A weekly time range, which supports `moment in hours`."""

    text: str
    # The days on which the range begins. Monday is 0.
    days: frozenset[int]
    first_minute: int
    minutes: int
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: object) -> Self:
        if not (found := _HOURS.fullmatch(" ".join(str(text).lower().replace("\N{EN DASH}", "-").split()))):
            raise ValueError(_HOW)
        zone = next((it for it in available_timezones() if it.lower() == found[7]), None)
        start, stop = (int(found[at]) * 60 + int(found[at + 1]) for at in (3, 5))
        if zone is None or start in (stop, _MINUTES_A_DAY):
            raise ValueError(_HOW)
        first, last = _day(found[1] or "mon"), _day(found[2] or found[1] or "sun")
        days = frozenset((first + later) % 7 for later in range((last - first) % 7 + 1))
        return cls(str(text), days, start, (stop - start - 1) % _MINUTES_A_DAY + 1, ZoneInfo(zone))

    def __contains__(self, moment: datetime) -> bool:
        local = moment.astimezone(self.zone)
        days_later, minutes_in = divmod(local.hour * 60 + local.minute - self.first_minute, _MINUTES_A_DAY)
        return minutes_in < self.minutes and (local.weekday() + days_later) % 7 in self.days


def _day(typed: str) -> int:
    for number, name in enumerate(_DAYS):
        if name.startswith(typed):
            return number
    raise ValueError(_HOW)
