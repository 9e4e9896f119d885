"""Hashes values with a secret key.

The hash is AES-CMAC (NIST SP 800-38B), because one AES call can encrypt a block of every row. HMAC would need a call
for each row.
"""

import hashlib
from functools import lru_cache

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from pydantic import SecretStr

from redoline.core.buffers import Bytes, buffers_of, from_buffers, is_valid, null_unless, to_hex
from redoline.core.errors import TableError
from redoline.core.route import Route

_BLOCK = 16


class Hasher:
    """Hashes whole Arrow arrays for `mask: hash`."""

    def __init__(self, secret: SecretStr) -> None:
        self._cipher = Cipher(algorithms.AES(hashlib.sha256(secret.get_secret_value().encode()).digest()), modes.ECB())
        for_whole = _doubled(self._encrypted(np.zeros((1, _BLOCK), np.uint8))[0])
        # CMAC's subkeys: the first is for a last block that is padded, the second for one that is full.
        self._subkeys = np.stack([_doubled(for_whole), for_whole])

    def __call__(self, values: pa.Array) -> pa.Array:
        """Take text or binary, and return 32 hex digits for each value. NULL stays NULL."""
        offsets, data = buffers_of(values)
        lengths = np.diff(offsets)
        blocks = np.maximum(-(-lengths // _BLOCK), 1)
        first_blocks = np.r_[0, np.cumsum(blocks)]
        padded = np.zeros((first_blocks[-1], _BLOCK), np.uint8)
        starts = first_blocks[:-1] * _BLOCK
        padded.ravel()[np.arange(len(data)) + np.repeat(starts - offsets[:-1], lengths)] = data
        is_whole = lengths == blocks * _BLOCK
        padded.ravel()[(starts + lengths)[~is_whole]] = 0x80
        padded[first_blocks[1:] - 1] ^= self._subkeys[is_whole.astype(np.intp)]

        states = np.zeros((len(values), _BLOCK), np.uint8)
        for block in range(blocks.max(initial=0)):
            rows = np.flatnonzero(blocks > block)
            states[rows] = self._encrypted(states[rows] ^ padded[first_blocks[rows] + block])
        digests = from_buffers(pa.binary(), np.arange(len(values) + 1) * _BLOCK, states.ravel())
        return to_hex(null_unless(is_valid(values), digests))

    @property
    def fingerprint(self) -> str:
        return str(self(pa.array([b"\xffredoline"]))[0].as_py()[:8])

    def _encrypted(self, blocks: Bytes) -> Bytes:
        return np.frombuffer(self._cipher.encryptor().update(blocks.tobytes()), np.uint8).reshape(-1, _BLOCK)


def require_same_secret(route: Route, secret: SecretStr | None) -> None:
    """Raise unless `secret` is the one that the route was loaded with. Other hashes would not match its rows."""
    if not route.hash_fingerprint or (secret and _fingerprint_of(secret) == route.hash_fingerprint):
        return
    raise TableError(
        f"{route.source}: it was loaded with another `hash_secret` than this process has in its config.",
        remedy="Put that secret back, or run `redoline reload` for this table. "
        "If it comes from a variable, first restart `redoline up` or Dagster, which keep the old value.",
    )


@lru_cache(1)
def _fingerprint_of(secret: SecretStr) -> str:
    return Hasher(secret).fingerprint


def _doubled(block: Bytes) -> Bytes:
    number = int.from_bytes(block.tobytes()) << 1
    return np.frombuffer((number ^ (1 << 128 | 0x87) * (number >> 128)).to_bytes(_BLOCK), np.uint8)
