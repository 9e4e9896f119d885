"""Physical ROWIDs. As integers they sort in storage order, which their base-64 text does not."""

import base64
import re

from redoline_sandbox.oracle.errors import OracleError

DATA_FILE = 4
_TEXT = re.compile("[A-Za-z0-9+/]{18}")


def make_rowid(data_object_id: int, block: int, row: int, file: int = DATA_FILE) -> int:
    return data_object_id << 72 | file << 54 | block << 18 | row


def data_object_of(rowid: int) -> int:
    return rowid >> 72


def rowid_parts(rowid: int) -> tuple[int, int, int, int]:
    """Data object, file, block and row."""
    return rowid >> 72, rowid >> 54 & 0x3FFFF, rowid >> 18 & 0xFFFFFFFFF, rowid & 0x3FFFF


def rowid_text(rowid: int) -> str:
    return base64.b64encode(rowid.to_bytes(15))[2:].decode()


def parse_rowid(text: str) -> int:
    if not _TEXT.fullmatch(text):
        raise OracleError(1410, "invalid ROWID")
    return int.from_bytes(base64.b64decode("AA" + text))
