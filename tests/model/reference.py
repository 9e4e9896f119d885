"""Writes the reference in docs/config.md from the config's models: `uv run python -m tests.model.reference`."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel, ByteSize, SecretStr

from redoline.core.config.sections import Config
from redoline.destinations.clickhouse.engines import ENGINES

PAGE = Path(__file__).parents[2] / "docs" / "config.md"
MARK = "<!-- The rest is written by `uv run python -m tests.model.reference`, from the models. -->\n"


def renewed_page():
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "".join(_sections(Config, "", "", {}))


def _sections(model, path, description, seen):
    heading = f"`{path}`" if path else "Top level"
    lines = [f"\n### {heading}\n", *([f"{description}\n"] if description else [])]
    if model in seen:
        yield "\n".join([*lines, f"Its keys are those of `{seen[model]}`.\n"])
        return
    seen[model] = path
    lines += ["| Key | Default | Meaning |", "|---|---|---|"]
    inner = {}
    for key, field in sorted(model.model_fields.items(), key=lambda it: not it[1].is_required()):
        assert field.description, f"{model.__name__}.{key} needs a description"
        kinds = list(_kinds(field.annotation))
        if section := next((it for it in kinds if isinstance(it, type) and issubclass(it, BaseModel)), None):
            entry = ".NAME" if dict in kinds else "[]" if tuple in kinds else ""
            inner[f"{path}.{key}{entry}".lstrip(".")] = section, field.description
            continue
        choices = list(ENGINES) if key == "engine" else [it for it in kinds if isinstance(it, str)]
        meaning = field.description + (f" Values: {', '.join(f'`{it}`' for it in choices)}." if choices else "")
        lines.append(f"| `{key}` | {_default(field)} | {meaning.replace('|', '&#124;').removesuffix('.')} |")
    yield "\n".join(lines) + "\n"
    for name, (section, its_description) in inner.items():
        yield from _sections(section, name, its_description, seen)


def _kinds(annotation):
    """Yield the types and literal values that it is made of."""
    origin = get_origin(annotation)
    yield origin or annotation
    for argument in get_args(annotation):
        if origin is Literal or not isinstance(argument, str):
            yield from _kinds(argument)


def _default(field):
    value = field.default
    if field.is_required():
        return "required"
    if isinstance(value, ByteSize):
        return re.sub(r"\.0(?=\D)", "", value.human_readable())
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:.12g}"
    if isinstance(value, SecretStr):
        return "empty"
    return f"`{value}`" if isinstance(value, str | Path) and value else ""


if __name__ == "__main__":
    PAGE.write_text(renewed_page(), "utf-8")
