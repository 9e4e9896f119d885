"""Tells what an edit of the config means to a process that is running."""

from pydantic import BaseModel

from redoline.core.config.sections import Config
from redoline.core.hashing import Hasher
from redoline.core.route import digest

# A process reads these keys once, to build its connections and its writer.
_READ_AT_START = ("name", "source", "target", "start", "capture", "upload", "archive")
_READ_AT_EACH_USE = {"password", "rows_per_second", "heavy_hours"}


def needing_a_restart(old: Config, new: Config) -> list[str]:
    """Return the changed keys that a running process cannot apply."""
    return [key for key in _READ_AT_START if _fixed_part(getattr(old, key)) != _fixed_part(getattr(new, key))]


def _fixed_part(section: object) -> object:
    if isinstance(section, BaseModel):
        return {key: it for key, it in section if key not in _READ_AT_EACH_USE}
    return section


def routes_digest(config: Config) -> str:
    """Return a digest of every setting that decides which tables are copied, and how."""
    source = config.source
    return digest(
        [
            source.dsn + (f"/{source.pdb}" if source.pdb else ""),
            source.user,
            config.target.database,
            repr((config.tables, config.exclude, config.on_ddl, config.capture.marker_table)),
            config.hash_secret and Hasher(config.hash_secret).fingerprint,
        ]
    )
