import json

import numpy as np
import pytest
from matrix_signals import RATE, voices
from recorders import run, snapshot, wav


@pytest.fixture
def take(tmp_path):
    mics = np.array([[1, 0.2], [0.9, -0.1], [0.1, 1]]) @ voices()[:2] / 2
    mics += 1e-3 * np.random.default_rng(0).normal(size=mics.shape)
    audio = np.vstack([mics, np.clip(6 * mics[2], -0.9, 0.9), 0 * mics[0]])
    names = ["Near", "Far", "[red]Bo", "Hot", "Spare"]
    wav(tmp_path / "take.wav", audio, rate=RATE, bits=32, names=names)
    return tmp_path, audio


def test_json_gives_each_channels_facts_and_the_plan_and_nothing_is_written(take):
    folder, audio = take
    before = snapshot(folder)
    result = run("inspect", folder, "--json")
    assert result.exit_code == 0 and snapshot(folder) == before
    (found,) = json.loads(result.stdout)
    near, _, _, hot, spare = channels = found["channels"]
    assert [c["status"] for c in channels] == ["live", "live", "live", "copy", "dead"] and hot["of"] == [3]
    assert near["name"] == "Near" and near["clipped_samples"] == 0 and spare["level_db"] is None
    assert near["level_db"] == pytest.approx(20 * np.log10(audio[0].std()), abs=0.1)
    assert near["kurtosis"] == pytest.approx(np.mean(audio[0] ** 4) / audio[0].var() ** 2 - 3, abs=0.05)
    assert -61 < near["noise_floor_db"] < near["level_db"] - 5
    assert 0.3 < hot["clipped_samples"] / np.sum(np.abs(audio[3]) == 0.9) <= 1
    np.testing.assert_allclose(np.array(found["correlations"])[:4, :4], np.corrcoef(audio[:4]), atol=1e-3)
    assert sum(found["scree"][:2]) > 0.99 and found["groups"] == [[1, 2], [3]]
    assert found["group_correlations"][0][1] > 0.9
    assert (found["sources"], found["plan"]["method"], len(found["plan"]["stems"])) == (2, "fastica", 2)


def test_the_table_keeps_names_as_text(take):
    result = run("inspect", take[0] / "take.wav")
    for text in ("[red]Bo", "copy of 3", "dead", "Scree", "[1,2]", "Sources: 2", "fastica"):
        assert text in result.stdout


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (lambda: voices()[:1], "mono"),
        (lambda: np.zeros((12, RATE)), "silent"),
        (lambda: voices()[:2, 9000:9005], "short"),
    ],
)
def test_a_take_that_separate_would_refuse_is_still_described(tmp_path, audio, cause):
    wav(tmp_path / "take.wav", audio(), rate=RATE)
    result = run("inspect", tmp_path / "take.wav")
    assert result.exit_code == 0 and "would refuse" in result.stdout and cause in result.stdout


def test_an_unreadable_take_fails_without_stopping_the_rest(take):
    (take[0] / "broken.wav").write_text("not audio")
    result = run("inspect", take[0], "--json", "--takes", "file")
    assert result.exit_code == 1 and "broken.wav" in result.stderr
    assert {entry["take"]: "error" in entry for entry in json.loads(result.stdout)} == {
        "broken": True,
        "take": False,
    }


def test_sharing_groups_and_spare_channels_are_described(tmp_path):
    talk, own = voices()[0] * (np.arange(voices().shape[1]) < 2 * RATE), voices()[1]
    hiss = np.random.default_rng(0).normal(size=(3, len(talk))) * [[2e-3], [2e-3], [6e-3]]
    mics = np.vstack([np.outer([1, 0.8, 0.6], talk) + hiss, own]) / 2
    wav(tmp_path / "take.wav", np.vstack([mics, own / 4]), rate=RATE)
    (found,) = json.loads(run("inspect", tmp_path, "--json").stdout)
    channels = found["channels"]
    assert [c["sharing"]["evident"] for c in channels] == [True, True, True, False, True]
    assert [c["sharing"]["exact"] for c in channels[2:]] == [False, False, True]
    assert found["groups"] == [[1, 2, 3], [4]]
    assert found["group_activity"][0] <= 0.26 < found["group_activity"][1]
    assert channels[2]["beyond_sources_db"] > channels[0]["beyond_sources_db"] + 4
    assert run("inspect", tmp_path).stdout.count("exact") == 1
