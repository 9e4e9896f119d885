"""Brings a stored record up to the newest format, so that no other module knows an earlier one.

Formats 2, 3 and 5 only added fields that have defaults. Format 4 replaced a cursor's flags with its `TableState`.
"""

import json
from typing import Any

from redoline.core.errors import RedolineError

FORMAT = 5

Json = dict[str, Any]


def opened(key: str, text: str) -> Json:
    """Return the value of the record that is stored under this key."""
    stored = json.loads(text)
    if stored["format"] > FORMAT:
        raise RedolineError(
            f"The cursors are in format {stored['format']}, and this release reads only up to format {FORMAT}.",
            remedy="Upgrade Redoline.",
        )
    value: Json = stored["value"]
    if stored["format"] < 4:
        match key.partition("/")[0]:
            case "cursors":
                value["tables"] = {route_id: _cursor(it) for route_id, it in value["tables"].items()}
            case "plan":
                _plan(value)
            case "former" | "replaced":
                _plan(value.get("plan", value) or {})
    return value


def _cursor(cursor: Json) -> Json:
    cursor["state"] = _state(cursor)
    cursor["has_unknown_start"] = cursor.get("is_adrift", False)
    if (answer := cursor.get("answer")) and answer.get("refusal"):
        answer["refusal"] = _problem(answer["refusal"])
    if outgoing := cursor.get("outgoing"):
        outgoing["cursor"], outgoing["schema_history"] = _cursor(outgoing["cursor"]), outgoing.get("survey")
        _plan(outgoing.get("plan") or {})
    return cursor


def _state(cursor: Json) -> Json:
    gap, name = _gap(cursor.get("gap")), "loading"
    if cursor.get("is_live"):
        name = "repairing" if gap and gap["due_scn"] is not None else "streaming"
    active = {"name": name, "gap": gap, "slowed": cursor.get("slowed")}
    needs_reload = cursor.get("needs_reload", False)
    if cursor.get("gone"):
        return {"name": "dropped", "statement": cursor["gone"], "lacks_changes": needs_reload, "before": active}
    if not cursor.get("paused"):
        return active
    reason = _problem(cursor["paused"]) | {
        "loss": cursor.get("loss"),
        "is_permanent": needs_reload,
        "is_stuck": cursor.get("is_stuck", False),
        "starts_reload": cursor.get("wants_reload", False),
    }
    return {"name": "paused", "reason": reason, "before": active}


def _plan(plan: Json) -> None:
    if plan:
        plan["gap"], plan["has_unknown_start"] = _gap(plan.get("gap")), plan.get("is_adrift", False)


def _gap(gap: Json | None) -> Json | None:
    return gap and gap | {"open_before_floor": gap["blind"]}


def _problem(text: str) -> Json:
    """An error was stored as one text, with its remedy on the last line."""
    cause, _, remedy = text.rpartition("\n")
    return {"cause": cause, "remedy": remedy}
