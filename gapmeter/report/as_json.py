"""Results as strict JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path


def to_json(result: object) -> str:
    return json.dumps(_plain(result), indent=2, allow_nan=False)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        fields = (item for item in dataclasses.fields(value) if item.metadata.get("json", True))
        return {item.name: _plain(getattr(value, item.name)) for item in fields}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
