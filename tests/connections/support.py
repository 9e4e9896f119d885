from contextlib import contextmanager

import pytest

from redoline.core.errors import RedolineError, TransientError


@contextmanager
def refused(match):
    """Expect an error that is not retried."""
    with pytest.raises(RedolineError, match=match) as caught:
        yield caught
    assert not isinstance(caught.value, TransientError)
