"""Gives a reload the means to mask and filter the rows that it inherits."""

from pydantic import SecretStr

from redoline.core.hashing import Hasher
from redoline.core.hiding import Redactor
from redoline.core.target import Target
from redoline.sources.oracle.filters import filter_of


def redactor_of(target: Target, secret: SecretStr | None) -> Redactor:
    hasher, condition = Hasher(secret) if secret else None, filter_of(target.route, target.in_oracle)
    return Redactor(hasher, condition.columns, condition.test) if condition else Redactor(hasher)
