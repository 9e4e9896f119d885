"""Measures the age of stored timestamps, allowing for a clock that has since been set back."""

import math
import time

# The clocks of machines that share a pipeline may differ by this much.
_SKEW_SECONDS = 60


def seconds_since(timestamp: float) -> float:
    """Return the timestamp's age. One in the future means that the clock was set back, and counts as infinitely old."""
    seconds = time.time() - timestamp
    return math.inf if seconds < -_SKEW_SECONDS else max(0, seconds)
