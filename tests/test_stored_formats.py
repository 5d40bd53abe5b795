"""model.npz and report.json. The files in stored/v1 were written by the first release: never remake them."""

import io
import json
import pkgutil
import struct
import zipfile
from dataclasses import fields, replace
from importlib import import_module
from inspect import isabstract
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib import format as npy

import separator
from separator.errors import InputError, OutputError
from separator.model.migrations import migrate_stage
from separator.model.stages import Spectral
from separator.report.record import read_record, write_record

STORED = Path(__file__).parent / "stored" / "v1"
# Each NAME.npz turns NAME.input.flac, or else v1/input.flac, into NAME.flac.
MODELS = sorted(STORED.parent.glob("v*/*.npz"))
every_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("stored")


def contents(path):
    """A model's header and arrays, read as the manual shows."""
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").item()), arrays


def holds(new, old):
    """Whether a JSON value has all that an older one had, whatever fields it has gained."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old, strict=True))
    return new == old


def edited(path, folder, change):
    """A copy of a model, written by NumPy after ``change(header, arrays)``."""
    header, arrays = contents(path)
    change(header, arrays)
    np.savez(folder / "edited.npz", header=json.dumps(header), **arrays)
    return folder / "edited.npz"


@every_model
def test_a_stored_model_gives_the_stems_that_it_always_gave(path):
    own = path.with_suffix(".input.flac")
    audio, stems = (
        sf.read(file, dtype="float32")[0].T
        for file in (own if own.exists() else STORED / "input.flac", path.with_suffix(".flac"))
    )
    np.testing.assert_allclose(separator.load_model(path).transform(audio), stems, atol=1e-4)


def test_every_kind_of_stage_has_a_stored_model():
    for module in pkgutil.iter_modules(import_module("separator.model").__path__):
        import_module(f"separator.model.{module.name}")
    classes = Spectral.__subclasses__()
    for stage in classes:
        classes += stage.__subclasses__()
    defined = {s.kind for s in classes if s.__module__.startswith("separator.") and not isabstract(s)}
    stored = {stage.kind for path in MODELS for stage in separator.load_model(path).stages}
    assert stored == defined | {"matrix"}


@every_model
def test_saving_keeps_all_that_was_stored_and_then_gives_the_same_bytes_again(path, tmp_path):
    saved, again = tmp_path / "saved.npz", tmp_path / "again.npz"
    separator.save_model(separator.load_model(path), saved)
    (header, arrays), (old_header, old_arrays) = contents(saved), contents(path)
    for name, array in old_arrays.items():
        index, field = name.split(".")
        old_header["stages"][int(index)][field] = array
    stages = [migrate_stage(stage, old_header["format_version"]) for stage in old_header["stages"]]
    for index, (stage, old) in enumerate(zip(stages, old_header["stages"], strict=True)):
        assert len(stage) >= len(old)
        for field in [field for field, value in stage.items() if isinstance(value, np.ndarray)]:
            np.testing.assert_array_equal(arrays[f"{index}.{field}"], stage.pop(field), strict=True)
    assert holds(header, old_header | {"format_version": 2, "stages": stages})
    with zipfile.ZipFile(saved) as archive:
        assert {(m.date_time[0], m.create_system) for m in archive.infolist()} == {(1980, 3)}
    separator.save_model(separator.load_model(saved), again)
    assert again.read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("path", sorted(STORED.glob("*.npz")), ids=lambda path: path.stem)
def test_a_version_1_model_rests_on_no_default_that_may_be_retuned(path):
    for entry, stage in zip(contents(path)[0]["stages"], separator.load_model(path).stages, strict=True):
        numbers = {name for name, value in vars(stage).items() if isinstance(value, int | float | tuple)}
        assert numbers & {field.name for field in fields(stage)} <= set(migrate_stage(entry, 1))


def test_an_sdr_that_was_not_measured_is_stored_as_null(tmp_path):
    model = replace(separator.load_model(STORED / "matrix.npz"), sdr_db=(np.nan, 12.5, np.nan))
    separator.save_model(model, tmp_path / "model.npz")
    assert contents(tmp_path / "model.npz")[0]["sdr_db"] == [None, 12.5, None]
    np.testing.assert_array_equal(separator.load_model(tmp_path / "model.npz").sdr_db, model.sdr_db)


def test_files_that_cannot_be_opened_are_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz: cannot be read"):
        separator.load_model(tmp_path / "absent.npz")
    with pytest.raises(OutputError, match=r"model\.npz: cannot be written"):
        separator.save_model(separator.load_model(MODELS[0]), tmp_path / "absent" / "model.npz")
    np.savez(tmp_path / "other.npz", x=np.eye(2))
    for other in (tmp_path / "other.npz", STORED / "report.json"):
        with pytest.raises(InputError, match="not a model"):
            separator.load_model(other)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h, a: h.update(format_version=3), "newer version"),
        (lambda h, a: h["stages"][0].update(kind="os:system"), "newer version"),
        (lambda h, a: h["stages"][0].update(reverb=True), "newer version"),
        (lambda h, a: h.pop("rate"), "missing required field `rate`"),
        (lambda h, a: h.update(rate="fast"), r"Expected `int`, got `str` - at `\$.rate`"),
        (lambda h, a: h.update(channels=10**9), "channel count is impossible"),
        (lambda h, a: h.update(used=[0, 1, 3]), "channels that it does not have"),
        (lambda h, a: h.update(used=[0, 1]), "do not fit each other"),
        (lambda h, a: h.update(mics=[0]), "one stem a mic"),
        (lambda h, a: h.update(stages=[]), "0 stages"),
        (lambda h, a: a.clear(), "missing required field `unmixing`"),
        (lambda h, a: a["0.unmixing"].fill(np.nan), "not all numbers"),
        (lambda h, a: a.update({"0.unmixing": np.ones(3)}), "its matrix is not one"),
        (lambda h, a: a.update({"0.unmixing": np.array([print])}), "damaged"),  # a pickle
    ],
)
def test_a_newer_or_inconsistent_model_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=rf"edited\.npz: .*{cause}"):
        separator.load_model(edited(STORED / "matrix.npz", tmp_path, change))


@every_model
def test_an_array_cut_along_any_axis_is_refused(path, tmp_path):
    with np.load(path) as archive:
        axes = [(name, axis) for name, array in archive.items() for axis in np.flatnonzero(array.shape)]
        free = [(name, axis) for name in archive if name.endswith(".response") for axis in (0, 3)]
        free += [(name, 2) for name in archive if name.endswith(".precisions")]
    for name, axis in set(axes) - set(free):  # filters may have any length, and any bandwidth

        def cut(_, arrays, name=name, axis=axis):
            arrays[name] = np.delete(arrays[name], 0, axis)

        with pytest.raises(InputError, match="damaged"):
            separator.load_model(edited(path, tmp_path, cut))


@pytest.mark.parametrize("hop", [0, -64, 1, 100, 2**40])
def test_an_impossible_hop_is_refused(tmp_path, hop):
    with pytest.raises(InputError, match="damaged"):
        separator.load_model(
            edited(STORED / "wiener.npz", tmp_path, lambda h, a: h["stages"][-1].update(hop=hop))
        )


def test_no_claimed_size_is_believed(tmp_path):
    path, header = tmp_path / "liar.npz", io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("0.unmixing.npy", header.getvalue())
    with pytest.raises(InputError, match="not of the size that it claims"):
        separator.load_model(path)

    data = bytearray(path.read_bytes())
    struct.pack_into("<II", data, data.index(b"PK\1\2") + 20, 2**31, 2**31)
    path.write_bytes(data)
    with pytest.raises(InputError, match="claims more than it holds"):
        separator.load_model(path)

    np.savez_compressed(path, header=np.zeros(10**6))
    with pytest.raises(InputError, match="compressed"):
        separator.load_model(path)


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_model_is_refused_or_is_still_the_same_model(scratch, data):
    separator.save_model(separator.load_model(STORED / "matrix.npz"), scratch / "original.npz")
    original = (scratch / "original.npz").read_bytes()
    at = data.draw(st.integers(0, len(original) - 1))
    rest = data.draw(st.sampled_from([original[at + 1 :], b""]))
    (scratch / "damaged.npz").write_bytes(original[:at] + data.draw(st.binary(max_size=1)) + rest)
    try:
        separator.save_model(separator.load_model(scratch / "damaged.npz"), scratch / "again.npz")
    except InputError as error:
        assert "damaged.npz" in str(error)
    else:
        assert (scratch / "again.npz").read_bytes() == original


def test_a_version_1_record_is_read_whole(tmp_path):
    record = read_record(STORED)
    assert (record.name, record.rate, record.output_format) == ("soundcheck", 8000, "float")
    assert [(stem.file, stem.mics) for stem in record.stems] == [
        ("01-Vocal.wav", (0,)),
        ("02-Guitar.wav", (1,)),
        ("03-Bass.wav", (2,)),
    ]
    write_record(record, tmp_path)
    written, stored = (json.loads((folder / "report.json").read_bytes()) for folder in (tmp_path, STORED))
    assert holds(written, stored | {"format_version": 2})


@given(st.text() | st.just("Bj\udcf6rk"))
def test_a_record_is_strict_json_whatever_its_names_and_figures(scratch, name):
    record = read_record(STORED)
    details = {"steps": np.arange(2), "gain": np.float32(0.5), "ratio": np.inf, "mean": np.float64("nan")}
    write_record(
        replace(record, name=name, diagnostics=replace(record.diagnostics, details=details)), scratch
    )
    json.loads((scratch / "report.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    assert read_record(scratch).name == name
    assert read_record(scratch).diagnostics.details == {
        "steps": [0, 1],
        "gain": 0.5,
        "ratio": None,
        "mean": None,
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 3}, "newer version"),
        ({"format_version": None}, "no format version"),
        ({"stems": [{"name": "Vocal"}]}, "missing required field `file`"),
        ({"rate": 0}, "damaged"),
        ({"tracks": []}, "damaged"),
        ({"stems": [{"name": "Vocal", "file": "01-Vocal.wav", "rows": [7], "mics": [0]}]}, "damaged"),
    ],
)
def test_a_newer_or_damaged_record_is_refused(tmp_path, change, cause):
    document = json.loads((STORED / "report.json").read_bytes())
    (tmp_path / "report.json").write_text(json.dumps(document | change))
    with pytest.raises(InputError, match=rf"report\.json: .*{cause}"):
        read_record(tmp_path)


def test_a_record_with_a_field_from_a_later_release_is_still_read(scratch):
    document = json.loads((STORED / "report.json").read_bytes())
    (scratch / "report.json").write_text(json.dumps(document | {"added_later": [1, 2]}))
    assert read_record(scratch).stems == read_record(STORED).stems
