"""Jobs that run side by side."""

import threading
from itertools import count

import pytest

from redoline.core.background import ParallelJobs


def test_a_job_is_stopped_by_anothers_failure_without_taking_it_for_its_own():
    crew, has_begun, caught = ParallelJobs(2), threading.Event(), []

    def fail():
        has_begun.wait()
        raise KeyError

    def get_over_key_errors():
        try:
            for _ in crew.until_failure(count()):
                has_begun.set()
        except KeyError as error:
            caught.append(error)

    with pytest.raises(KeyError):
        crew.do([get_over_key_errors, fail])
    assert not caught
