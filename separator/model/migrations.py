"""What older versions of ``model.npz`` mean in today's terms. See docs/formats.md."""

from typing import Any

# Version 1 kept these numbers in the code, so its files do not hold them. For each kind of stage, they are
# listed as version 2 stores them, in JSON's types. To change one would change the stems of users' models.
_IMPLIED_BY_VERSION_1: dict[str, dict[str, Any]] = {
    # Repairs
    "declick": {
        "rounds": 4,
        "smoothing": 2,
        "depth": 1e-8,
        "spared": [],
        "ceilings": [],
        "blocks": 32,
        "calm": 7,
        "suddenness": 12.0,
        "quietest": 1e-5,
        "floor": 2.0**-126,
        "unexplained": 0.1,
        "height": 0.0,
        "least_window": 0.03,
        "most_repaired": 8,
    },
    "dehum": {
        "rounds": 4,
        "smoothing": 2,
        "depth": 1e-8,
        "orders": [],
        "period": 0.0,
        "apart": False,
        "reach": 5,
        "variance": 1.0,
        "phases": 512,
        "memory": 0,
        "wander": 0.0,
        "drifts": 1,
        "surprise": 0.0,
        "leap": 0.0,
        "loudest": 3.0,
    },
    # Matrix mixes
    "matrix": {},
    "wiener": {
        "rounds": 2,
        "reach": 15,
        "knee": 2.0,
        "clear": 40.0,
        "least_excess": 0.02,
        "least_snr": 0.003,
    },
    # Rooms
    "convolve": {},
    "resolve": {"knee_hz": 150.0, "share_floor": 1e-9, "dominance_floor": 1e-7},
    # Close mics
    "cancel": {"muted_ratio": 100.0},
    "duck": {
        "stereo": [],
        "bands": [0, 130, 300, 600, 1200],
        "ringing": 0.3,
        "playing_weight": 2.0,
        "resting_weight": 300.0,
        "factors": [],
        "playing_share": 0.25,
    },
}
# Kinds of version 1 that have another name today, with their fields that do.
_RENAMED_SINCE_VERSION_1 = {"resolve": ("ratio_wiener", {"doubt": "errors", "hertz": "bin_hz"})}


def migrate_stage(entry: dict[str, Any], version: int) -> dict[str, Any]:
    """A stage's entry in a file of format ``version``, as the current format would hold it."""
    if version != 1:
        return entry
    kind, names = _RENAMED_SINCE_VERSION_1.get(entry["kind"], (entry["kind"], {}))
    renamed = {names.get(name, name): value for name, value in entry.items()}
    return _IMPLIED_BY_VERSION_1.get(entry["kind"], {}) | renamed | {"kind": kind}
