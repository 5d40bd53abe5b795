import csv
import json

import numpy as np
import pytest
import scipy.stats
from recorders import run, wav

from separator.evaluation.intervals import interval, rank
from separator.evaluation.material import built_in
from separator.evaluation.scenes import close_mic_scene, matrix_scene
from separator.evaluation.stability import dependence_bits
from separator.evaluation.study import run_study
from separator.evaluation.synthesis import band, talkers
from separator.methods.contrasts import CONTRASTS, Contrast
from separator.report.comparison import write_comparison

RATE = 16_000
DRY = np.vstack([talkers(1, 3, RATE), band(["guitar", "drums"], 3, RATE)]) / 2
SMALL = ("--trials", 2, "--seconds", 1, "--noise", "hum", "--levels", 20)
COLUMNS = "condition,level,contrast,trial,sdr_db,sir_db,amari,iterations,converged,seconds"


def tracks(folder, signals, names="abcdef", rate=RATE):
    folder.mkdir(exist_ok=True)
    for name, signal in zip(names, signals, strict=False):
        wav(folder / f"{name}.wav", np.atleast_2d(signal), rate=rate, bits=32)
    return folder


def compare(out, *arguments):
    result = run("compare", *arguments, "-o", out)
    assert result.exit_code == 0, result.stderr
    with (out / "compare.csv").open(encoding="utf-8") as file:
        return result, list(csv.DictReader(file))


def contrasts_only(signals, **sweep):
    return run_study(built_in(signals, seconds=1), pipeline=False, **sweep)


def test_the_fourth_power_loses_on_laplace_sources_and_under_clicks_and_wins_on_uniform_ones():
    assert "kurtosis" in contrasts_only("laplace", noises=(), trials=30).ranking().beaten
    assert contrasts_only("uniform", noises=()).ranking().winner == "kurtosis"
    clicks = contrasts_only("audio", noises=["clicks"], levels=[10], trials=30)
    logcosh, kurtosis = (clicks.values("sir_db", name, ("clicks", 10)) for name in ("logcosh", "kurtosis"))
    assert interval(logcosh - kurtosis).low > 0


def test_no_winner_is_claimed_between_twins_and_their_names_stay_text(tmp_path):
    twin = Contrast("=<b>twin", CONTRASTS["gauss"].value, CONTRASTS["gauss"].derivatives)
    study = contrasts_only("laplace", noises=(), trials=3, contrasts=["gauss", twin])
    assert "no contrast" in study.finding
    write_comparison(study, tmp_path)
    assert ",'=<b>twin," in (tmp_path / "compare.csv").read_text(encoding="utf-8")
    assert "<b>" not in (tmp_path / "compare.html").read_text(encoding="utf-8")


def test_rankings_are_paired_and_rarely_crown_an_equal():
    rng = np.random.default_rng(0)
    hard, a, b = rng.normal(size=(3, 10)) * [[20], [0.3], [0.3]]
    ranking = rank({"a": hard + a, "b": hard + b + 1}, least=0)
    assert ranking.winner == "b"
    lead = ranking.leads["a"]
    assert (lead.low, lead.high) == pytest.approx(scipy.stats.ttest_rel(b + 1, a).confidence_interval())
    unsure = rank({"a": hard, "b": hard - 1, "c": hard - 2 + 100 * (a - a.mean())}, least=0)
    assert unsure.contenders == ("a", "b", "c")
    equals = [rank(dict(zip("abc", rng.normal(size=(3, 8)), strict=True)), least=0) for _ in range(1000)]
    assert np.mean([bool(ranking.beaten) for ranking in equals]) < 0.06


def test_dependence_is_mutual_information():
    a, b = np.random.default_rng(0).normal(size=(2, 100_000))
    assert dependence_bits(np.array([a, b])) < 0.003
    assert dependence_bits(np.array([a, 0.6 * a + 0.8 * b])) == pytest.approx(-np.log2(0.8), rel=0.06)


def test_compare_runs_on_built_in_signals_and_repeats_itself(tmp_path):
    result, rows = compare(tmp_path / "one", *SMALL)
    assert ",".join(rows[0]) == COLUMNS
    assert [(row["condition"], row["level"], row["contrast"], row["trial"]) for row in rows] == [
        (*setting, line, trial)
        for trial in "01"
        for setting in [("clean", ""), ("hum", "20")]
        for line in ("logcosh", "kurtosis", "gauss", "default")
    ]
    assert all(float(row["sdr_db"]) > 15 and float(row["amari"]) < 0.1 for row in rows[:4])
    assert all(float(row["sdr_db"]) < 20 for row in rows[4:7])
    finding = result.stdout.splitlines()[-1]
    assert finding.startswith("Over all conditions")
    assert finding in (tmp_path / "one" / "compare.html").read_text(encoding="utf-8")
    _, again = compare(tmp_path / "two", *SMALL)
    assert [row | {"seconds": 0} for row in again] == [row | {"seconds": 0} for row in rows]


def test_compare_mixes_dry_sources_of_any_length_rate_and_width(tmp_path):
    folder = tracks(tmp_path / "dry", [np.pad(DRY[0], (9 * RATE, 0)), DRY[[1, 1]]], ["R&amp;B [red]", "b"])
    tracks(folder, [DRY[2]], "c", rate=12_000)
    result, rows = compare(tmp_path / "out", folder, *SMALL)
    assert "R&amp;B [red]" in result.stdout
    assert "R&amp;amp;B [red]" in (tmp_path / "out" / "compare.html").read_text(encoding="utf-8")
    assert all(float(row["sir_db"]) > 15 for row in rows if row["condition"] == "clean")


@pytest.mark.parametrize("as_tracks", [False, True])
def test_compare_claims_no_quality_for_a_recording(tmp_path, as_tracks):
    if as_tracks:
        path = tracks(tmp_path / "take", close_mic_scene(DRY, RATE).mixture)
    else:
        path = tmp_path / "take.wav"
        wav(path, matrix_scene(DRY, RATE).mixture[[0, 1, 2, 2]], rate=RATE)
    result, rows = compare(tmp_path / "out", path, "--trials", 3)
    assert "not quality of separation" in result.stdout
    assert "3 outputs" in result.stdout
    assert len(rows) == 9
    assert "sdr_db" not in rows[0]
    assert as_tracks or all(float(row["instability"]) < 0.01 for row in rows)


@pytest.mark.parametrize(
    ("signals", "flags", "code", "cause"),
    [
        (None, ["--noise", "brown"], 2, "white, pink, hum, clicks"),
        (None, ["--levels", "loud"], 2, "takes numbers"),
        (None, ["--levels", "nan"], 2, "levels must be"),
        (None, ["--sources", 99], 2, "2 to 16"),
        (DRY[:1], [], 1, "a.wav: it is mono"),
        (DRY[:, :100], [], 1, "too short"),
        (DRY * [[1], [0], [1]], [], 1, "b is silent"),
        (DRY, ["--recording", "--sources", 4], 1, "4 sources"),
    ],
)
def test_compare_refuses_with_the_cause(tmp_path, signals, flags, code, cause):
    paths = [] if signals is None else [tracks(tmp_path / "in", signals)]
    result = run("compare", *paths, *flags, "-o", tmp_path / "out")
    assert (result.exit_code, cause in result.stderr) == (code, True), result.stderr
    assert not (tmp_path / "out").exists()


def test_evaluate_matches_by_sound_and_passes_over_subfolders(tmp_path):
    a, b, c = 0.1 * np.random.default_rng(0).normal(size=(3, 60_000))
    stems = tracks(tmp_path / "stems", [b + 0.1 * a, 0.01 * b - a], ["01 [red]", "02"])
    tracks(stems / "bleed", [c])
    truth = tracks(tmp_path / "truth", [a, b, c])
    found = json.loads(run("evaluate", stems, truth, "--json").stdout)
    assert [(row["source"], row["stem"]) for row in found["matches"]] == [("a", "02"), ("b", "01 [red]")]
    assert found["mean"] == pytest.approx(dict.fromkeys(["sdr_db", "si_sdr_db", "sir_db"], 30), abs=0.1)
    assert found["sources_without_stem"] == ["c"]
    table = run("evaluate", stems, truth)
    assert "01 [red]" in table.stdout
    assert f"{found['mean']['sdr_db']:.2f}" in table.stdout.splitlines()[-1]
    assert "c has no stem" in table.stderr


def test_evaluate_counts_a_missing_end_as_error(tmp_path):
    truth = 0.1 * np.random.default_rng(0).normal(size=(2, 60_000))
    wav(tmp_path / "truth.wav", truth, rate=RATE)
    result = run(
        "evaluate", tracks(tmp_path / "stems", truth[::-1, :30_000]), tmp_path / "truth.wav", "--json"
    )
    matches = json.loads(result.stdout)["matches"]
    assert [(row["source"], row["stem"]) for row in matches] == [("truth:1", "b"), ("truth:2", "a")]
    assert matches[0]["si_sdr_db"] == pytest.approx(0, abs=0.2)
    assert "30000 samples shorter" in result.stderr


@pytest.mark.parametrize(
    ("truth", "rate", "cause"),
    [(DRY, 8000, "resample"), (DRY * [[1], [0], [1]], RATE, "b is silent"), ([], RATE, "no audio files")],
)
def test_evaluate_refuses_with_the_cause(tmp_path, truth, rate, cause):
    result = run("evaluate", tracks(tmp_path / "stems", DRY), tracks(tmp_path / "truth", truth, rate=rate))
    assert result.exit_code == 1
    assert cause in result.stderr
    assert str(tmp_path / "truth") in result.stderr
