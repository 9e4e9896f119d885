"""Sends each alert to the webhook once, and once more when it is resolved."""

import html
import json
import re
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from urllib.error import HTTPError

from redoline.core.config.sections import RetryConfig
from redoline.core.retry import retrying
from redoline.operations.health.records import ANNOUNCED, SOURCE, Alert, Announced
from redoline.pipeline import Pipeline, log

_RETRY, _TIMEOUT_SECONDS = RetryConfig(attempts=3, first_wait_seconds=0.2), 4
_MOST_LINES = 20
_SOURCE_PREFIX = re.compile(r'(?:[\w$#]+|"[^"]+")\.(?:[\w$#]+|"[^"]+"): ')
_BEFORE_A_QUOTE = re.compile(r"[:,] ")
_SERVERS_WORDS = re.compile(r"\b(?:ClickHouse|Oracle) at .+: ")
_WORDS = {"ok": "has recovered", "warn": "warns", "fail": "fails", "unknown": "is unknown"}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and the message would be lost without an error."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def announce(pipeline: Pipeline, alerts: Sequence[Alert]) -> None:
    """Send the alerts that changed since the last delivered message. If delivery fails, the next call retries."""
    if not (url := pipeline.config.health.webhook):
        return
    with pipeline.locks.hold(ANNOUNCED):
        told = {(it.subject, it.check): it for it in pipeline.state.record(Announced, ANNOUNCED).alerts}
        now = {(it.subject, it.check): it for it in alerts}
        changes = [it for key, it in now.items() if key not in told or told[key].level != it.level]
        changes += [Alert(subject=subject, check=check, level="ok") for subject, check in sorted(told.keys() - now)]
        if not changes:
            return
        try:
            retrying(_RETRY, Exception)(_post, url.get_secret_value(), _message(pipeline.config.name, changes))
        except (OSError, HTTPException, ValueError, OverflowError) as error:
            # The error's own text may hold the address, which is a secret.
            reason = getattr(error, "reason", error)
            why = f"HTTP {error.code}" if isinstance(error, HTTPError) else type(reason).__name__
            log.warning("The webhook was not reached (%s), and will be tried again. Check `health.webhook`.", why)
        else:
            levels = (it.model_copy(update={"problem": None}) for it in alerts)  # a problem may quote a row
            pipeline.state.save_record(ANNOUNCED, Announced(alerts=tuple(levels)))


def _message(pipeline: str, changes: Sequence[Alert]) -> bytes:
    changes = [it.model_copy(update={"problem": _without_row_data(it)}) for it in changes]
    lines = [
        f"Redoline {pipeline}: {it.check} of {it.subject} {_WORDS[it.level]}. {(it.problem or '')[:1000]}".rstrip()
        for it in changes[:_MOST_LINES]
    ]
    if len(changes) > _MOST_LINES:
        lines.append(f"And {len(changes) - _MOST_LINES:,} more changes.")
    # Slack reads <...> as a link or a mention even where Markdown is off.
    text = html.escape("\n".join(lines), quote=False)
    events = [it.model_dump() for it in changes]
    return json.dumps({"text": text, "mrkdwn": False, "pipeline": pipeline, "events": events}).encode()


def _without_row_data(alert: Alert) -> str | None:
    """Keep a problem's first clause and its remedy, which is its last line.

    A message quotes a row, a statement or a server's reply only after a colon or a comma.
    """
    if not alert.problem or alert.subject == SOURCE:  # the checks of the database as a whole read no rows
        return alert.problem
    first, *others = alert.problem.split("\n")
    source = found[0] if (found := _SOURCE_PREFIX.match(first)) else ""
    clause, *rest = _BEFORE_A_QUOTE.split(first.removeprefix(source), maxsplit=1)
    more = ". `redoline status` says more." if rest else ""
    remedy = [it for it in others[-1:] if not _SERVERS_WORDS.search(it)]
    return "\n".join([source + clause + more, *remedy])


def _post(url: str, body: bytes) -> None:
    request = urllib.request.Request(url, body, {"Content-Type": "application/json", "User-Agent": "redoline"})
    urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
