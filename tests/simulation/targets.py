"""A target for each engine, and what the model says that it must hold."""

from collections import Counter, defaultdict

from redoline.destinations.clickhouse.engines import ENGINES
from tests.simulation.model import is_looked_up

LAYOUTS = [{}, {"order_by": ["grp"], "partition_by": "toInt256(id) % 2"}, {"partition_by": "ifNull(grp, 0)"}]
ROLLUP_LAYOUTS = [{"group_by": ["grp"]}, {"group_by": ["grp", "note"], "partition_by": "toInt256(ifNull(grp, 0)) % 2"}]
OPTIONS = {
    "replacing": [{}, {"deletes": "soft"}],
    "merge": [{}, {}, {}, {"deletes": "mutation"}],
    "append": [{"before_images": True}],
    "summing": [{"sum": ["id"]}],
    "aggregating": [{"sum": ["id"], "count": ["note", "*"], "min": ["id", "note"], "max": ["id", "grp"]}],
}


def entry_for(engine, table, random, kind="plain"):
    layouts = ROLLUP_LAYOUTS[: 1 if is_looked_up(kind) else 2] if "group_by" in ENGINES[engine].options else LAYOUTS
    entry = {"source": f"APP.{table}", "target": f"{table}_{engine}", "engine": engine}
    return entry | random.choice(layouts) | random.choice(OPTIONS.get(engine, [{}]))


def expected(route, rows):
    """Return what `_current` shows for these rows of (id, grp, note)."""
    if not route.group_by:
        return Counter(rows)
    groups = defaultdict(list)
    for row in rows:
        groups[row[1 : 1 + len(route.group_by)]].append(row)
    return Counter((*group, *_measures(route, its)) for group, its in groups.items())


def _measures(route, rows):
    ids, groups, notes = (
        [value for value in column if value is not None] for column in zip(*(row[:3] for row in rows), strict=True)
    )
    if route.engine == "summing":
        return (sum(ids),)
    return sum(ids), len(notes), min(ids), min(notes, default=None), max(ids), max(groups, default=None), len(rows)
