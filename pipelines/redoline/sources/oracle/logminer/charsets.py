"""Turns text in one of Oracle's character sets into UTF-8, a whole buffer at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import Bytes, Places, buffers_of, from_buffers, substrings
from redoline.sources.oracle.logminer.grammar import UnreadableError

_ISO_8859 = {"WE": (1, 9, 15), "EE": (2,), "SE": (3,), "NEE": (4,), "CL": (5,), "AR": (6,), "EL": (7,), "IW": (8,)}
_ISO_8859 |= {"NE": (10,), "BLT": (13,), "CEL": (14,)}
_WINDOWS = ("EE", "CL", "WE", "EL", "TR", "IW", "AR", "BLT", "VN")
_CODECS = {
    "AL32UTF8": "utf-8",
    "UTF8": "utf-8",
    "AL16UTF16": "utf-16-be",
    "US7ASCII": "ascii",
    **{f"{region}8ISO8859P{part}": f"iso8859-{part}" for region, parts in _ISO_8859.items() for part in parts},
    **{f"{region}8MSWIN{page}": f"cp{page}" for page, region in enumerate(_WINDOWS, 1250)},
    "CL8KOI8R": "koi8-r",
    "CL8KOI8U": "koi8-u",
    "US8PC437": "cp437",
    "WE8PC850": "cp850",
    "RU8PC866": "cp866",
    "TH8TISASCII": "cp874",
    "JA16EUC": "euc-jp",
    "JA16SJIS": "shift-jis",
    "JA16SJISTILDE": "cp932",
    "KO16KSC5601": "euc-kr",
    "KO16MSWIN949": "cp949",
    "ZHS16CGB231280": "gb2312",
    "ZHS16GBK": "gbk",
    "ZHS32GB18030": "gb18030",
    "ZHT16BIG5": "big5",
    "ZHT16MSWIN950": "cp950",
    "ZHT16HKSCS": "big5hkscs",
}


def to_utf8(offsets: Places, data: Bytes, character_set: str | None) -> pa.Array:
    if character_set not in _CODECS:
        raise UnreadableError(f"its character set, {character_set or 'unrecorded'}, is not one that Redoline reads")
    codec = _CODECS[character_set]
    width = len("\0".encode(codec))
    invalid = UnreadableError(f"its text is not valid {character_set}")
    if (offsets % width).any():
        raise invalid
    # A NUL after each string marks its end through any codec, and keeps a broken character from reaching the next.
    ends, marked = buffers_of(pc.binary_join_element_wise(from_buffers(pa.binary(), offsets, data), bytes(width), b""))
    try:
        encoded = np.frombuffer(_decode(marked.tobytes(), codec, character_set).encode(), np.uint8)
    except UnicodeError:
        raise invalid from None
    stops = np.flatnonzero(encoded == 0)
    if len(stops) >= len(ends):  # the text has NULs of its own
        stops = stops[np.searchsorted(np.flatnonzero(marked.view(f"u{width}") == 0), ends[1:] // width - 1)]
    return substrings(encoded, np.r_[0, stops + 1][:-1], stops)


def _decode(data: bytes, codec: str, character_set: str) -> str:
    if character_set == "UTF8":  # which encodes each half of a surrogate pair on its own
        return data.decode(codec, "surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16")
    return data.decode(codec)
