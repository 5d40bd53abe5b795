"""Dataclasses to and from JSON's types, checked against their annotations. Both stored formats use this."""

import math
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from separator.errors import InputError


def to_plain(value: Any) -> Any:
    """``value`` in JSON's types. JSON has no NaN or infinity, so those become None."""
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return to_plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def from_plain(kind: Any, value: Any, name: str) -> Any:
    """``value`` as the annotated type ``kind``. Raises ValueError, which calls the value ``name``."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any or (origin is Literal and value in arguments):
        return value
    if origin in (Union, UnionType):
        (present,) = set(arguments) - {NoneType}
        return None if value is None else from_plain(present, value, name)
    if origin is tuple and isinstance(value, list):
        return tuple(from_plain(arguments[0], item, name) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: from_plain(arguments[1], item, name) for key, item in value.items()}
    if kind is float and type(value) in (int, float, NoneType):
        return math.nan if value is None else float(value)
    if type(value) is kind:
        return value
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints, given = get_type_hints(kind), {}
        for field in fields(kind):
            if field.name in value:
                given[field.name] = from_plain(hints[field.name], value[field.name], field.name)
            elif field.default is MISSING and field.default_factory is MISSING:
                raise ValueError(f"{field.name!r} is missing")
        return kind(**given)
    raise ValueError(f"{name!r} has a value of the wrong kind")


def check_version(document: Any, newest: int, path: object) -> int:
    """A document's version. Raises `InputError` if it is a later release's, ValueError if there is none."""
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("it has no format version")
    if version > newest:
        raise InputError(
            f"{path}: written by a newer version of separator (format {version}; this one reads up to "
            f"{newest}). Upgrade separator to open it."
        )
    return version
