"""``model.npz``: a JSON header and one ``.npy`` for each array of each stage. See docs/formats.md."""

import io
import json
import math
import os
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.lib import format as npy

from separator.errors import InputError, OutputError
from separator.model.fitted import Model
from separator.model.plain import check_version, from_plain, to_plain
from separator.model.stages import Stage

FORMAT_VERSION = 1

# Named, not imported: a stage's module may load the compiler, which a plain matrix should not wait for.
_STAGES = {
    "matrix": "separator.model.stages:Matrix",
}


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to ``path``. The same model always gives the same bytes."""
    arrays, stages = {}, []
    for index, stage in enumerate(model.stages):
        values = {field.name: getattr(stage, field.name) for field in fields(stage)}
        held = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        arrays |= {f"{index}.{name}": value for name, value in held.items()}
        stages.append({"kind": stage.kind} | {name: values[name] for name in values if name not in held})
    header = {"format_version": FORMAT_VERSION} | {f.name: getattr(model, f.name) for f in fields(model)}
    text = json.dumps(to_plain(header | {"stages": stages}))
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in {"header": np.array(text.encode()), **arrays}.items():
                member = zipfile.ZipInfo(f"{name}.npy")
                member.create_system = 3
                with archive.open(member, "w", force_zip64=True) as file:
                    npy.write_array(file, array, version=(1, 0), allow_pickle=False)
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror}") from error


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save_model` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {Path(m.filename).stem: _read_array(archive.read(m)) for m in archive.infolist()}
        header = json.loads(arrays.pop("header").item())
        check_version(header, FORMAT_VERSION, path)
        stages = tuple(_stage(entry, index, arrays) for index, entry in enumerate(header["stages"]))
        model = from_plain(Model, header | {"stages": []}, "header")
        return Model(**vars(model) | {"stages": stages})
    except InputError:
        raise
    except (OSError, zipfile.BadZipFile, zlib.error, ValueError, KeyError) as error:
        raise InputError(f"{path}: not a model, or a damaged one ({error})") from error


def _read_array(data: bytes) -> np.ndarray:
    file = io.BytesIO(data)
    npy.read_magic(file)
    shape, _, dtype = npy.read_array_header_1_0(file)
    if math.prod(shape) * dtype.itemsize != len(data) - file.tell():
        raise ValueError("an array is not of the size that it claims")
    return npy.read_array(io.BytesIO(data), allow_pickle=False)


def _stage(entry: dict[str, Any], index: int, arrays: dict[str, np.ndarray]) -> Stage:
    held = {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{index}.")}
    return from_plain(resolve_name(_STAGES[entry["kind"]]), entry | held, "stage")
