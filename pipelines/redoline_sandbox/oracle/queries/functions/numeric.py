"""Functions of numbers."""

import functools
import math
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.queries.functions.registry import builds, simple
from redoline_sandbox.oracle.queries.functions.temporal import truncate_date
from redoline_sandbox.oracle.queries.operators import numeric
from redoline_sandbox.oracle.queries.scope import Expr, Scope, constant, strict
from redoline_sandbox.oracle.values.numbers import EXACT, Number, normal, to_scale
from redoline_sandbox.oracle.values.types import DATETIMES, NUMBER


def _power(base: Number, exponent: Number) -> Number:
    try:
        return normal(EXACT.power(base, exponent)) if exponent else 1
    except ArithmeticError:
        raise OracleError(1428, f"argument '{base}' is out of range") from None


simple("MOD", NUMBER, lambda a, b: normal(EXACT.remainder(a, b)) if b else a, NUMBER, NUMBER)
simple("POWER", NUMBER, _power, NUMBER, NUMBER)
simple("SQRT", NUMBER, lambda value: _power(value, Decimal("0.5")), NUMBER)
simple("FLOOR", NUMBER, math.floor, NUMBER)
simple("CEIL", NUMBER, math.ceil, NUMBER)
simple("SIGN", NUMBER, lambda value: (value > 0) - (value < 0), NUMBER)
simple("BITAND", NUMBER, lambda a, b: int(a) & int(b), NUMBER, NUMBER)


@builds("ABS")
def _abs(scope: Scope, operand: Expr) -> Expr:
    result, operands = numeric(scope, operand)
    return strict(result, lambda value: value.copy_abs() if isinstance(value, Decimal) else abs(value), *operands)


def _round(rounding: str, scope: Scope, operand: Expr, places: Expr | None = None) -> Expr:
    if operand.type.kind in DATETIMES and rounding == ROUND_DOWN:
        return truncate_date(scope, operand, places)
    arguments = (scope.coerce(each, NUMBER) for each in (operand, places or constant(NUMBER, 0)))
    return strict(NUMBER, lambda value, scale: to_scale(value, min(int(scale), 170), rounding), *arguments)


builds("ROUND")(functools.partial(_round, ROUND_HALF_UP))
builds("TRUNC")(functools.partial(_round, ROUND_DOWN))
