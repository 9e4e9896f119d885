"""Ways to lose a change silently by taking LogMiner at its word, put back on purpose."""

from unittest.mock import patch

import numpy as np

from redoline.core.config.sections import CaptureConfig
from redoline.runtime.late_commits import LateCommits
from redoline.sources.oracle.database import identity_and_scn
from redoline.sources.oracle.logminer import reselection
from redoline.sources.oracle.logminer.table_locks import TableLocks
from redoline.sources.oracle.logminer.transactions import Transactions
from redoline.sources.oracle.logs import logs_between
from redoline.sources.oracle.mining import LogMiner


def ignore_the_start_of_an_extended_string():
    return [
        patch.multiple(reselection, _STRING_BEGIN=-1, _PIECES=(*reselection._PIECES, reselection._STRING_BEGIN)),
        patch.object(reselection.Pieces, "without_a_row", lambda pieces: ()),
    ]


def search_an_open_transaction_log_by_log():
    def searched(locks, session, position, transactions, tables):
        identity, scn = identity_and_scn(session)
        miner, unchanged_at = LogMiner(session, identity, tables, CaptureConfig()), {}
        for xid in transactions.intersection(position.open) - position.changing:
            logs = logs_between(session, identity.incarnation, position.open[xid] - 1, scn)
            closed = [it for it in logs if not it.is_current]
            found = [rows for it in closed for rows in miner(it.first_scn - 1, it.next_scn - 1, [xid >> 32])]
            if closed and not any(rows["table"].is_valid().true_count for rows in found):
                unchanged_at[xid] = min((it.first_scn for it in logs if it.is_current), default=scn)
        return position.model_copy(update={"unchanged_at": position.unchanged_at | unchanged_at})

    return [patch.object(TableLocks, "look", searched)]


def never_list_commits_again():
    return [patch.object(LateCommits, "note", lambda *arguments: None)]


def trust_the_listed_start_scn():
    return [patch.object(Transactions, "seen_whole", lambda transactions, commits: np.ones(len(commits), bool))]


REDO_MUTATIONS = dict.fromkeys(
    [
        ignore_the_start_of_an_extended_string,
        search_an_open_transaction_log_by_log,
        never_list_commits_again,
        trust_the_listed_start_scn,
    ],
    "replacing",
)
