"""Whole-process time from a WAV file to stems on disk, beside the peers, and the quality of each."""

import argparse
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import peers
import soundfile as sf
from cases import add_dry_option, make_scene, score, write_looped
from meter import SEPARATOR, Cost, machine, measure, print_row

from separator.evaluation.scenes import Scene

CASES = {  # sources, seconds, peers
    "matrix": (8, 300, ("scikit-learn", "picard")),
    "room": (3, 120, ("auxiva",)),
    "bleed": (4, 120, ("auxiva",)),
}


def run(tool: str, take: Path, scene: Scene, repeats: int) -> tuple[Cost, float]:
    """The run of median time, and the SDR of its stems."""
    out = take.parent / "stems"
    if tool == "separator":
        command = [*SEPARATOR, "separate", take, "-o", out, "--no-report"]
        measure(command)  # compiles, if this is its first run on the machine
    else:
        command = [sys.executable, peers.__file__, tool, take, out, len(scene.dry)]
    costs = []
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        costs.append(measure(command))
    stems = np.array([sf.read(path, dtype="float32")[0] for path in sorted(out.rglob("*.wav"))])
    shutil.rmtree(out)
    return sorted(costs)[repeats // 2], score(stems, scene)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_dry_option(parser)
    parser.add_argument("--kinds", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sources", type=int, help="default: 8 for matrix, 3 for room, 4 for bleed")
    parser.add_argument("--seconds", type=float, help="default: 300 for matrix, 120 for the others")
    parser.add_argument("--rate", type=int, default=48_000, help="of synthetic sources; default: 48000")
    parser.add_argument("--repeats", type=int, default=3, help="default: 3")
    parser.add_argument(
        "--peers", nargs="*", choices=peers.PEERS, help="default: the quick ones that suit the scene"
    )
    args = parser.parse_args()
    print(machine(), end="\n\n")
    print_row("Scene", "Tool", "Seconds", "Times separator's", "Peak MB", "SDR, dB", heading=True)
    for kind in args.kinds:
        count, seconds, rivals = CASES[kind]
        count, seconds = args.sources or count, args.seconds or seconds
        scene = make_scene(kind, count, seconds, args.rate, 0, args.dry)
        with TemporaryDirectory() as folder:
            take = Path(folder, "take.wav")
            write_looped(take, scene.mixture, scene.rate, seconds)
            label, ours = f"{kind}, {count} mics, {seconds:g} s, {scene.rate} Hz", None
            for tool in ("separator", "copy", *(rivals if args.peers is None else args.peers)):
                cost, sdr = run(tool, take, scene, args.repeats)
                ours = ours or cost.seconds
                print_row(
                    label,
                    tool,
                    f"{cost.seconds:.2f}",
                    f"{cost.seconds / ours:.1f}",
                    f"{cost.peak_mb:.0f}",
                    f"{sdr:.1f}",
                )


if __name__ == "__main__":
    main()
