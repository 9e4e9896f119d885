"""Reads redoline.yaml. A mistake is reported by line, and never with the line's text: it may hold a password."""

import difflib
import os
import re
import unicodedata
from pathlib import Path
from typing import Any, cast, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from redoline.core.config.sections import Config, EntryCheck
from redoline.core.errors import ConfigError

MAX_BYTES = 2**20
# Aliases and variables expand at each use, so the size of the file does not limit the size of the config.
MAX_EXPANDED = 2**22
MAX_VALUES = 200_000
MAX_DEPTH = 20

Location = tuple[str | int, ...]
_VARIABLE = re.compile(r"(\$?)\$\{(\w+)\}")
_NO_BREAK = "it has a no-break space, as text from a web page may; retype that, or quote a value that needs it"
_LOOSE_ACCENT = "an accent is stored apart from its letter (NFD); retype that, or quote a value that needs it"
_BY_ERROR_TYPE = {"tuple_type": "must be a list", "dict_type": "must hold names with their values, like `name: value`"}
_QUOTED_NAME = re.compile(r'"[^"\n]+"(\.("[^"\n]+"|[\w$#%]+))+')


def read_config(path: Path, check_entry: EntryCheck | None = None) -> Config:
    document = _Document(path)
    try:
        return Config.model_validate(document.values, context={"folder": path.resolve().parent, "check": check_entry})
    except ValidationError as error:
        # A mistyped key is reported both as unknown and as missing. The first is the more useful error.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise document.mistake(document.line_of(first["loc"]), _describe(first)) from None


class _Loader(yaml.SafeLoader):
    """Reads "HR"."Emp" as one value. Standard YAML would end it at the second quote, and fail at the dot."""

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        if not (name := _QUOTED_NAME.match(self.buffer, self.pointer)):
            return super().scan_flow_scalar(style)
        start = self.get_mark()
        self.forward(len(name[0]))
        return yaml.ScalarToken(name[0], False, start, start, style)


class _Document:
    """The parsed file, with each value's line. Values stay text, so that a password like 0123 or no is unchanged."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Location, int] = {(): 1}
        self._size = self._count = 0
        self.values = self._convert(self._parse(), ())

    def line_of(self, location: Location) -> int:
        return self._lines.get(location) or self.line_of(location[:-1])

    def mistake(self, line: int, problem: str) -> ConfigError:
        return ConfigError(f"{self._path}, line {line}: {problem}.", remedy="Correct the config and run again.")

    def _parse(self) -> yaml.Node:
        try:
            with self._path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise ConfigError(
                f"Cannot read the config {self._path}: {error.strerror}.",
                remedy="Write one with `redoline init`, or name yours with -c or $REDOLINE_CONFIG.",
            ) from None
        if len(text) > MAX_BYTES:
            raise ConfigError(f"{self._path} is larger than 1 MiB.", remedy="Name tables by pattern, like SALES.%.")
        try:
            root: yaml.Node | None = yaml.compose(text, _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            # PyYAML quotes the text that it stumbled on.
            problem = re.sub(r"""(,? but found)? (['"]).*\2""", "", error.problem or "")
            hint = "indent with spaces, and quote a value that starts with % * & ! @ or holds ': '"
            if error.problem_mark and (near := error.problem_mark.buffer) and "\xa0" in near:
                line, hint = near[: near.index("\xa0")].count("\n") + 1, _NO_BREAK
            raise self.mistake(line, f"not valid YAML ({problem}); {hint}") from None
        except yaml.YAMLError:
            raise ConfigError(f"{self._path} is not UTF-8 text.", remedy="Save it as UTF-8.") from None
        except RecursionError:
            raise self.mistake(1, f"nested more than {MAX_DEPTH} deep") from None
        if not isinstance(root, yaml.MappingNode):
            raise self.mistake(1, "expected the keys `source`, `target` and `tables`")
        return root

    def _convert(self, node: yaml.Node, location: Location) -> object:
        line = node.start_mark.line + 1
        self._lines.setdefault(location, line)
        self._count += 1
        if len(location) > MAX_DEPTH or self._count > MAX_VALUES:
            raise self.mistake(line, f"more than {MAX_VALUES:,} values, or nested more than {MAX_DEPTH} deep")
        self._grow(len(node.value), line)
        if not node.tag.startswith("tag:yaml.org"):
            raise self.mistake(line, "quote a value that starts with !")
        if isinstance(node, yaml.SequenceNode):
            items = [item for item in node.value if item.value != ""]
            return [self._convert(item, (*location, index)) for index, item in enumerate(items)]
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, location)
        # Such characters look like ordinary ones, so a filter or a name would silently match nothing.
        if cast(yaml.ScalarNode, node).style not in ("'", '"'):
            if "\xa0" in node.value:
                raise self.mistake(line, _NO_BREAK)
            if not unicodedata.is_normalized("NFC", node.value):
                raise self.mistake(line, _LOOSE_ACCENT)
        return _VARIABLE.sub(lambda found: self._expand(found, line), node.value)

    def _grow(self, size: int, line: int) -> None:
        self._size += size
        if self._size > MAX_EXPANDED:
            problem = f"with its aliases and variables written out, the config is larger than {MAX_EXPANDED >> 20} MiB"
            raise self.mistake(line, problem)

    def _convert_mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, object]:
        merged: dict[str, object] = {}
        values: dict[str, object] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.mistake(line, "quote a value that starts with {")
            self._grow(len(key_node.value), line)
            # Two of a table's columns may differ only in case, and a mask must not go to the other.
            key = key_node.value if location[2:] == ("columns",) else key_node.value.lower()
            if key in values:
                raise self.mistake(line, f"`{key}` is given twice")
            self._lines[(*location, key)] = line
            value = self._convert(value_node, (*location, key))
            if key == "<<" and isinstance(value, dict):
                merged |= value
            elif value_node.value != "" or value_node.style:  # a key with nothing after it counts as left out
                values[key] = value
        return merged | values

    def _expand(self, found: re.Match[str], line: int) -> str:
        escaped, name = found.groups()
        if escaped:
            return found[0][1:]
        if name not in os.environ:
            raise ConfigError(
                f"{self._path}, line {line}: the environment variable {name} is not set.",
                remedy=f"Set it: export {name}=...",
            )
        self._grow(len(os.environ[name]), line)
        return os.environ[name]


def _describe(problem: ErrorDetails) -> str:
    location = problem["loc"]
    key = ".".join(part for part in location if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        # `password:secret` without its space makes the secret part of a key.
        typed = re.split(r"[:=\s]", str(location[-1]))[0]
        nearest = difflib.get_close_matches(typed, _section_at(location[:-1]).model_fields, n=1, cutoff=0)
        return f"unknown key `{typed}`; the nearest valid key is `{nearest[0]}`"
    if problem["type"] == "missing":
        return f"`{key}` is missing"
    if text := _BY_ERROR_TYPE.get(problem["type"]):
        return f"`{key}` {text}"
    if problem["type"] == "model_type":
        return f"`{key}` must hold keys such as `{next(iter(_section_at(location).model_fields))}: ...`"
    if problem["type"] == "too_short" and problem.get("ctx", {}).get("min_length") == 1:
        return f"`{key}` is empty"
    return f"`{key}`: {problem['msg'].removeprefix('Value error, ')}"


def _section_at(location: Location) -> type[BaseModel]:
    section: Any = Config
    for key in location:
        if isinstance(key, str):
            # In a mapping such as `columns`, the key is a name that the user chose, not a field.
            section = get_args(section)[1] if get_origin(section) is dict else section.model_fields[key].annotation
            if get_origin(section) is not dict:
                section = next(iter(get_args(section)), section)
    return cast(type[BaseModel], section)
