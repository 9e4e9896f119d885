"""Turns Oracle's datetime format models into patterns for a value's shape: its text in capitals, with each digit 0."""

import re
from functools import cache, lru_cache

from redoline.core.errors import ConfigError

# English, German, French, Spanish, Italian, Portuguese and Dutch, as Oracle abbreviates them.
_MONTH_NAMES = (
    "JAN JANUARY JANUAR JANV ENE GEN",
    "FEB FEBRUARY FEBRUAR FÉVR FEV",
    "MAR MARCH MÄR MRZ MÄRZ MARS MRT",
    "APR APRIL AVR ABR",
    "MAY MAI MAG MEI",
    "JUN JUNE JUNI JUIN GIU",
    "JUL JULY JULI JUIL LUG",
    "AUG AUGUST AOÛT AGO",
    "SEP SEPTEMBER SEPT SET",
    "OCT OCTOBER OKT OKTOBER OTT OUT",
    "NOV NOVEMBER",
    "DEC DECEMBER DEZ DEZEMBER DÉC DIC",
)
MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_PUNCTUATION = r"[-/.,:;_ ]+"
_FRACTION = r"(?:[.,:]?(?P<fraction>0{1,9}))?"
_CLOCK = rf"(?:(?:[-,:_ ]+|T)(?P<hour>00?)[:.](?P<minute>00)(?:[:.](?P<second>00)(?:(?=[.,]){_FRACTION})?)?)?"
# Any value may end with these, whatever its model says.
_ENDING = (
    r"(?: *(?P<half>[AP])\.?M\.?)? *(?:(?P<sign>[+-])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?"
    r"|(?P<region>[A-Z][A-Z/_-]*)(?: (?P<abbreviation>[A-Z]+))?)?"
)
_ELEMENTS = {
    **dict.fromkeys(["SYYYY", "YYYY"], "(?P<year>0000)"),
    **dict.fromkeys(["RRRR", "RR"], "(?:(?P<year>0000)|(?P<rounded_year>00))"),
    "YY": "(?:(?P<year>0000)|(?P<short_year>00))",
    **dict.fromkeys(["MONTH", "MON"], f"(?P<month_name>{'|'.join(MONTHS)})"),
    "MM": "(?P<month>00?)",
    "DD": "(?P<day>00?)",
    **dict.fromkeys(["DAY", "DY"], r"[^\W\d]+"),
    "HH24": "(?P<hour>00?)",
    **dict.fromkeys(["HH12", "HH"], "(?P<twelve>)(?P<hour>00?)"),
    "MI": "(?P<minute>00?)",
    "SS": f"(?P<second>00?){_FRACTION}",
}
_IMPLIED = r"[X.,:]?FF\d?|[AP]\.?M\.?|TZH:?TZM|TZ[HRD]|F[MX]"
_TOKEN = re.compile(rf'({_IMPLIED})|({"|".join(_ELEMENTS)})|"([^"]*)"|([-/.,:;_ ]|T)|(.)')
# These formats are unambiguous. The order of a leading numeric day and month is detected for the whole file instead.
EVIDENT = (
    *("YYYY-MM-DD", "YYYYMMDD", "DD-MON-YYYY", "DDMONYYYY", "MON DD YYYY", "YYYY-MON-DD", "DY DD MON YYYY"),
    *("YYYYMMDDHH24MISS", "YYYYMMDD HH24MISS", "YYYYMMDDTHH24MISS"),
)


@cache
def pattern_of(model: str) -> re.Pattern[str]:
    parts: list[str] = []
    for _, element, literal, mark, unknown in _TOKEN.findall(model.upper()):
        if unknown:
            raise _unusable(model, "has an element that cannot be read")
        part = _ELEMENTS.get(element) or (_PUNCTUATION if mark not in ("", "T") else re.escape(literal or mark))
        if part and (part != _PUNCTUATION or parts[-1:] not in ([], [part])):
            parts.append(part)
    while parts[-1:] in ([_PUNCTUATION], ["Z"]):
        parts.pop()
    pattern = "".join(parts)
    if any(pattern.count(f"<{it}") != 1 for it in ("year", "month", "day")):
        raise _unusable(model, "needs one year, one month and one day")
    # As for TO_DATE, a value may stop anywhere after its date.
    date_end = 1 + max(position for position, it in enumerate(parts) if re.search("<(year|month|day)", it))
    clock = "".join(f"(?:{it}" for it in parts[date_end:]) + ")?" * len(parts[date_end:])
    try:
        return re.compile("".join(parts[:date_end]) + clock + ("" if "<hour>" in pattern else _CLOCK) + _ENDING)
    except re.error:
        raise _unusable(model, "has an element twice") from None


@lru_cache(4096)
def matching(shape: str, *models: str) -> re.Match[str] | None:
    # Digits that run together can be told apart only if each field has its full width.
    found = (pattern_of(it).fullmatch(shape) for it in models)
    return next((it for it in found if it and not _is_run_together(it)), None)


def _is_run_together(found: re.Match[str]) -> bool:
    narrow = (found.span(name) for name, text in found.groupdict().items() if text == "0" and name != "fraction")
    return any("00" in found.string[max(start - 1, 0) : stop + 1] for start, stop in narrow)


def _unusable(model: str, cause: str) -> ConfigError:
    return ConfigError(
        f"The format {model!r} {cause}.",
        remedy=f"Write it as for Oracle, such as 'DD-MON-RR HH24:MI:SS', from {', '.join(_ELEMENTS)}, FF, AM and TZR.",
    )
