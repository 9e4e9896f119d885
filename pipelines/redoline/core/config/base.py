"""The base classes and field types of the config's sections."""

import re
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from redoline.core.hours import Hours


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write it like Europe/Berlin") from None
    return name


def _plain_http(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("must not hold a login or options; give the login as `user` and `password`")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be ClickHouse's HTTP address, like https://clickhouse.example.com:8443")
    return url


def _size(value: object) -> object:
    # pydantic ignores what it cannot parse, and so would read 1,5GiB as one byte.
    if isinstance(value, str) and not re.fullmatch(r"(?i)\d*\.?\d+\s*([kmgtpe]i?b|b)?", value.strip()):
        raise ValueError("must be a size like 512MB or 1.5GiB")
    return value


def _cron(text: str) -> str:
    if not re.fullmatch(r"[\d*/,-]+( [\d*/,-]+){2}( [\w*/,-]+){2}|never", text := " ".join(text.lower().split())):
        raise ValueError('must be a cron schedule in quotes, like "0 2 * * *", or never')
    return text


Item = TypeVar("Item")
# A list, whose only item may be written without brackets.
ListOf = Annotated[tuple[Item, ...], BeforeValidator(as_list)]
Text = Annotated[str, Field(min_length=1)]
Names = ListOf[Text]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Cron = Annotated[str, AfterValidator(_cron)]
Size = Annotated[ByteSize, BeforeValidator(_size)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
ClickHouseUrl = Annotated[Text, AfterValidator(_plain_http)]
Week = ListOf[Annotated[Hours, PlainValidator(Hours.parse, json_schema_input_type=str)]]


class Section(BaseModel):
    """The base of every config section: immutable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _groups_no_thousands(cls, value: object, info: ValidationInfo) -> object:
        kind = cls.model_fields[info.field_name or ""].annotation
        if kind in (int, int | None) and isinstance(value, str) and "." in value:  # pydantic takes 50.000 for 50
            raise ValueError("must be a whole number, without a point")
        return value


class Entry(Section):
    """A list item that may be written as a bare string, which is then the value of its first key."""

    model_config = ConfigDict(json_schema_extra={"type": ["object", "string"]})

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, value: Any) -> Any:
        return {next(iter(cls.model_fields)): value} if isinstance(value, str) else value
