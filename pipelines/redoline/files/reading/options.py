"""The options of `redoline import`, for what cannot be detected from a file."""

import io
import string
from dataclasses import dataclass

from redoline.core.errors import ConfigError
from redoline.files.reading.date_formats import pattern_of
from redoline.files.reading.zones import zone_named


@dataclass(frozen=True)
class ImportOptions:
    """How to read a file. Each field is the command's flag of the same name."""

    separator: str | None = None
    # Either may be `none`, which is kept as the empty text.
    quote: str | None = None
    escape: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    timestamp_format: str | None = None
    encoding: str = "utf-8"
    time_zone: str | None = None
    no_header: bool = False
    null: str | None = None
    # Accept values that look rounded or cut short.
    as_written: bool = False
    feedback_as_rows: bool = False
    allow_empty: bool = False

    def __post_init__(self) -> None:
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if (it := self.separator) is not None and (len(it.encode()) != 1 or it in '"\r\n\0'):
            raise ConfigError(f"--separator cannot be {it!r}.", remedy="Give one ASCII character, or `tab`.")
        for flag, mark in (("quote", self.quote), ("escape", self.escape)):
            if mark and mark.lower() == "none":
                object.__setattr__(self, flag, "")
            elif mark and (mark not in set(string.punctuation) or mark == self.separator):
                raise ConfigError(
                    f"--{flag} cannot be {mark!r}.",
                    remedy="Give one punctuation mark that is not the separator, or `none`.",
                )
        if self.decimal not in (None, ".", ","):
            raise ConfigError(f"--decimal cannot be {self.decimal!r}.", remedy="Give '.' or ','.")
        if self.time_zone is not None and not zone_named(self.time_zone):
            raise ConfigError(
                f"--time-zone {self.time_zone} is unknown.", remedy="Give a region or an offset: Europe/Berlin, +02:00."
            )
        for model in filter(None, (self.date_format, self.timestamp_format)):
            pattern_of(model)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ConfigError(
                f"--encoding {self.encoding} is unknown.",
                remedy="Give Python's name for it, such as cp1252 for WE8MSWIN1252, latin-1 or utf-16.",
            ) from None
