"""Ways to let a running process go on under settings that have changed."""

from unittest.mock import patch

from redoline import pipeline
from redoline.enrichment import projection
from redoline.runtime import inspection
from redoline.runtime.enrichment import Enrichment


def hash_changes_with_the_first_secret():
    init, configs = Enrichment.__init__, {}

    def with_the_first_config(feed, task, borrow_session):
        task.config = configs.setdefault(task.config.target.database, task.config)
        init(feed, task, borrow_session)

    unchecked = [patch.object(it, "require_same_secret", lambda route, secret: None) for it in (projection, inspection)]
    return [patch.object(Enrichment, "__init__", with_the_first_config), *unchecked]


def never_make_way_for_a_new_run():
    return [patch.object(pipeline, "needing_a_restart", lambda old, new: [])]


CONFIG_MUTATIONS = dict.fromkeys([hash_changes_with_the_first_secret, never_make_way_for_a_new_run], "replacing")
