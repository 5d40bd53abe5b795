"""Dataclasses to and from the JSON documents that the package stores.

msgspec converts and checks the values. The standard library reads and writes the text, because msgspec
refuses the lone surrogates by which Python holds a file name that is not Unicode.
"""

import json
import math
from typing import Any

import msgspec
import msgspec.inspect as types

from separator.errors import InputError


def to_builtins(value: object) -> Any:
    """``value`` in JSON's types. JSON has no NaN or infinity, so those become None."""
    builtins = msgspec.to_builtins(value, enc_hook=lambda numpy_value: numpy_value.tolist())
    return json.loads(json.dumps(builtins), parse_constant=lambda _: None)


def from_builtins[Kind](value: object, kind: type[Kind]) -> Kind:
    """``value`` as the annotated type ``kind``. Raises ValueError, which names the field at fault."""
    return msgspec.convert(_restore_nan(value, types.type_info(kind)), kind)


def _restore_nan(value: Any, kind: types.Type | None) -> Any:
    """``value`` with NaN for each None that stands where only a float may."""
    match kind, value:
        case types.FloatType(), None:
            return math.nan
        case types.VarTupleType(item_type=item_kind), list():
            return [_restore_nan(item, item_kind) for item in value]
        case types.DataclassType(fields=fields), dict():
            kinds = {field.name: field.type for field in fields}
            return {name: _restore_nan(item, kinds.get(name)) for name, item in value.items()}
    return value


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
