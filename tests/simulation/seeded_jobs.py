"""The coordinator's jobs without threads, so that a seed decides which of them outlast their steps."""

from concurrent.futures import Future

from tests.support.faults import Killed


class SeededJobs:
    """Each wait with a time limit runs a job only with this probability. A job runs whole, in the waiting thread."""

    def __init__(self, random, promptness):
        self._random, self._promptness, self._waiting = random, promptness, {}

    def submit(self, lane, job):
        self._waiting[future := Future()] = job
        return future

    def wait(self, jobs, seconds=None):
        for future in list(jobs if seconds is None else self._waiting):
            if seconds is None or self._random.random() < self._promptness:
                self._run(future)

    def run_some(self):
        """Jobs also go on between two steps."""
        self.wait((), 0)

    def close(self):
        """A job that has not run stands for one that has not begun."""
        self._waiting.clear()

    def _run(self, future):
        if job := self._waiting.pop(future, None):
            try:
                future.set_result(job())
            except Killed:
                raise
            except Exception as error:
                future.set_exception(error)
