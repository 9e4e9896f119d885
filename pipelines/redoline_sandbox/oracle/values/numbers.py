"""NUMBER and the binary floats: rounding, parsing and printing."""

import math
import re
import struct
from decimal import ROUND_HALF_UP, Context, Decimal

from redoline_sandbox.oracle.errors import OracleError, not_simulated

Number = int | Decimal

# Wide enough that only `normal` ever rounds.
EXACT = Context(prec=300, rounding=ROUND_HALF_UP)
_ALWAYS_EXACT = 10**39
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,6})?", re.ASCII)
_MASK = re.compile(r"(FM)?(S)?([90,G]*)(?:([.D])([90]*))?(EEEE)?")


def normal(value: Number) -> Number:
    """Round to what NUMBER holds, twenty base-100 digits. Whole numbers come back as `int`."""
    if isinstance(value, int):
        if -_ALWAYS_EXACT < value < _ALWAYS_EXACT:
            return value
        value = Decimal(value)
    magnitude = value.adjusted()
    if not value or magnitude < -130:
        return 0
    if magnitude > 125:
        raise OracleError(1426, "numeric overflow")
    return to_scale(value, 38 - magnitude // 2 * 2)


def to_scale(value: Number, scale: int, rounding: str = ROUND_HALF_UP) -> Number:
    if isinstance(value, int) and scale >= 0:
        return value
    rounded = Decimal(value).quantize(Decimal((0, (1,), -scale)), rounding, EXACT)
    whole = int(rounded)
    return whole if whole == rounded else rounded.normalize(EXACT)


def to_digits(value: Number, digits: int) -> Number:
    return to_scale(value, digits - 1 - Decimal(value).adjusted())


def single(value: float) -> float:
    """Round to BINARY_FLOAT."""
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def from_float(value: float) -> Number:
    if math.isnan(value):
        raise OracleError(1722, "invalid number")
    if math.isinf(value):
        raise OracleError(1426, "numeric overflow")
    return normal(Decimal(repr(value)))


def parse_number(text: str, point: str = ".") -> Number:
    return normal(Decimal(_numeral(text, point)))


def parse_float(text: str, point: str = ".") -> float:
    special = text.strip().upper().lstrip("+-") in ("INF", "INFINITY", "NAN")
    return float(text if special else _numeral(text, point))


def _numeral(text: str, point: str) -> str:
    numeral = text.strip().replace(point, ".")
    if not _NUMERAL.fullmatch(numeral) or (point != "." and "." in text):
        raise OracleError(1722, "invalid number")
    return numeral


def number_text(value: Number, point: str = ".", width: int = 40) -> str:
    """Print with no leading or trailing zeros, or with an exponent if that would be wider than `width`."""
    text = str(value) if isinstance(value, int) else f"{value:f}"
    if "." in text:
        text = text.replace("0.", ".", 1) if -1 < value < 1 else text
    if len(text.lstrip("-.")) > width:
        text = _scientific(value, pad=width == 40)
    return text if point == "." else text.replace(".", point)


def _scientific(value: Number, *, pad: bool) -> str:
    mantissa, exponent = f"{Decimal(value).normalize(EXACT):E}".split("E")
    if pad:
        mantissa = (mantissa if "." in mantissa else mantissa + ".").ljust(39 - len(exponent), "0")
    return f"{mantissa}E{int(exponent):+03d}"


def float_text(value: float, *, double: bool, point: str = ".") -> str:
    if math.isnan(value):
        return "Nan"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    if not value:
        return "0"
    mantissa, exponent = f"{value:.{16 if double else 8}E}".split("E")
    mantissa = mantissa.rstrip("0")
    return f"{mantissa}{'0' * mantissa.endswith('.')}E{int(exponent):+04d}".replace(".", point)


def format_number(value: Number, mask: str, separators: str) -> str:
    """TO_CHAR with a number format."""
    mask = mask.upper()
    if mask in ("TM", "TM9"):
        return number_text(value, separators[0], width=64)
    if mask == "TME":
        return _scientific(value, pad=False).replace(".", separators[0])
    if re.fullmatch("(FM)?0*X+", mask):
        places = len(mask.removeprefix("FM"))
        digits = f"{int(to_scale(value, 0)):X}".zfill(places if "0" in mask else 0)
        return digits if mask.startswith("FM") else digits.rjust(places + 1)
    match = _MASK.fullmatch(mask)
    if not match:
        raise not_simulated(f"the number format {mask}")
    compact, signed, whole_mask, point, fraction_mask, exponent = (part or "" for part in match.groups())
    width = len(mask) - len(compact) - len(signed) + 1 + bool(exponent)
    size = Decimal(value).copy_abs()
    if exponent:
        size = Decimal(to_digits(size, len(fraction_mask) + 1))
        exponent = f"E{size.adjusted():+03d}"
        size = size.scaleb(-size.adjusted(), EXACT)
    whole, _, fraction = f"{Decimal(to_scale(size, len(fraction_mask))):.{len(fraction_mask)}f}".partition(".")
    if compact:
        fraction = fraction.rstrip("0").ljust(fraction_mask.rfind("0") + 1, "0")
    grouped = _fill(whole.lstrip("0") if fraction else whole, whole_mask, separators[1])
    if grouped is None:
        return "#" * width
    sign = "-" if value < 0 else "+" * len(signed)
    text = sign + grouped + point.replace("D", separators[0]) + fraction + exponent
    return text if compact else text.rjust(width)


def _fill(digits: str, mask: str, group: str) -> str | None:
    places = mask.replace(",", "").replace("G", "")
    if len(digits) > len(places):
        return None
    pending = list(digits.zfill(len(places.lstrip("9"))))
    filled = ""
    for element in reversed(mask):
        if pending:
            filled = {",": ",", "G": group}.get(element, "") + filled if element in ",G" else pending.pop() + filled
    return filled
