"""Gives a reload the means to mask and filter the rows that it inherits."""

from pydantic import SecretStr

from redoline.core.hashing import Hasher
from redoline.core.hiding import Screen
from redoline.core.target import Target
from redoline.sources.oracle.filters import filter_of


def screen_of(target: Target, secret: SecretStr | None) -> Screen:
    hasher, condition = Hasher(secret) if secret else None, filter_of(target.route, target.in_oracle)
    return Screen(hasher, condition.columns, condition.test) if condition else Screen(hasher)
