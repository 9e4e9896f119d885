"""The config's JSON Schema, for editors, and the commented config that points to it."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from redoline.core.config.sections import Config
from redoline.core.errors import RedolineError
from redoline.destinations.clickhouse.engines import ENGINES

SCHEMA_FILE = "redoline.schema.json"
Schema = dict[str, Any]
_VARIABLE = {"type": "string", "pattern": r"\$\{\w+\}"}
_IN_QUOTES = {"integer": r"^-?[\d_]+$", "number": r"^-?[\d_]*\.?\d+$", "boolean": "^(true|false|yes|no|on|off)$"}


def schema_text() -> str:
    schema = Config.model_json_schema(schema_generator=_Generator)
    entry = schema["$defs"]["TableEntry"]["properties"]
    entry["engine"]["enum"] = list(ENGINES)
    ways = [way for engine in ENGINES.values() for way in engine.ways_to_delete]
    entry["deletes"] = {"description": entry["deletes"]["description"], "enum": list(dict.fromkeys(ways))}
    for section in (schema, *schema["$defs"].values()):
        required = section.get("required", ())
        section["properties"] = {key: _key(it, key in required) for key, it in section["properties"].items()}
    head = {"$schema": _Generator.schema_dialect, "title": "Redoline's config"}
    return json.dumps(head | schema | head, indent=2, ensure_ascii=False) + "\n"


def write_config(path: Path, name: str = "sales") -> None:
    template = Path(__file__).with_name("template.yaml").read_text("utf-8")
    try:
        path.touch(0o600, exist_ok=False)  # it may come to hold passwords
        path.write_text(template.replace("\nname: sales\n", f"\nname: {name}\n"), "utf-8")
        path.with_name(SCHEMA_FILE).write_text(schema_text(), "utf-8")
    except OSError as error:
        remedy = "Name another file with -c."
        raise RedolineError(f"Cannot write {error.filename or path}: {error.strerror}.", remedy=remedy) from None


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _key(schema: Schema, is_required: bool) -> Schema:
    notes: Schema = {}
    if description := schema.pop("description", None):
        notes["description"] = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", description)  # its links lead into docs/
    if isinstance(default := schema.pop("default", None), str | int | float):
        notes["default"] = default
    forms = _as_typed(schema) + ([] if is_required else [{"type": "null"}])
    return notes | _any_of(forms)


def _as_typed(schema: Schema) -> list[Schema]:
    """An editor checks the file as YAML types it, while the reader takes each value as text and fills in ${NAME}."""
    kind = schema.get("type")
    if "anyOf" in schema:
        return [form for it in schema["anyOf"] for form in _as_typed(it)]
    if choices := schema.get("enum"):
        spelled = "|".join(re.sub("[a-z]", lambda it: f"[{it[0]}{it[0].upper()}]", str(choice)) for choice in choices)
        return [{"enum": choices}, {"type": "string", "pattern": f"^({spelled})$"}, _VARIABLE]
    if kind == "array":
        items = _as_typed(schema.get("items", {}))
        alone = [{"type": "string", **it} if "$ref" in it else it for it in items]
        return [{"type": "array", "items": _any_of([*items, {"type": "null"}])}, *alone]
    if kind == "object":
        values: Any = schema.get("additionalProperties") or next(iter(schema.get("patternProperties", {}).values()), {})
        forms = _as_typed(values) if isinstance(values, dict) else [{}]
        return [{"type": "object", "additionalProperties": _any_of([*forms, {"type": "null"}])}]
    if kind == "string":
        is_free = "pattern" not in schema
        return [schema | {"type": ["string", "number", "boolean"]} if is_free else schema, _VARIABLE]
    if kind in _IN_QUOTES:
        return [schema, {"type": "string", "pattern": _IN_QUOTES[kind]}, _VARIABLE]
    return [schema]


def _any_of(forms: list[Schema]) -> Schema:
    distinct = list({json.dumps(it): it for it in forms}.values())
    return {"anyOf": distinct} if distinct[1:] else distinct[0]
