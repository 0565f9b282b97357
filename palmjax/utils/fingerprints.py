"""Content hashes that name cached data and identify runs."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np


def compute_fingerprint(*parts: Any) -> str:
    """Hashes values by content, independently of class names and of the process.

    Args:
        *parts: Arrays and bytes, hashed by their bytes in C order, or values that are hashed as
            JSON with sorted keys. Dataclasses count as dicts, and paths as strings.

    Returns:
        The first 16 hexadecimal digits of the SHA-256.
    """
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
        elif isinstance(part, bytes):
            digest.update(part)
        else:
            digest.update(json.dumps(part, sort_keys=True, default=_to_json).encode())
    return digest.hexdigest()[:16]


def _to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
