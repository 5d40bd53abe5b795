"""Mean SDR of separator, told nothing, beside peers that are told the number of sources."""

import argparse
import runpy
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from cases import KINDS, add_dry_option, make_scene, score
from meter import print_row
from peers import PEERS

import separator
from separator.evaluation.scenes import Scene

FIXTURES = Path(__file__).parents[1] / "audio_fixtures" / "make.py"


def rows(args: argparse.Namespace) -> Iterator[tuple[str, list[Scene]]]:
    if args.fixtures:
        for name, scene, _ in runpy.run_path(str(FIXTURES))["fixtures"]():
            yield Path(name).stem, [scene]
    else:
        for kind, count in product(args.kinds, args.sources):
            seeds = range(args.seeds)
            scenes = [make_scene(kind, count, args.seconds, args.rate, seed, args.dry) for seed in seeds]
            yield f"{kind}, {count} sources", scenes


def peer_score(name: str, scenes: list[Scene]) -> str:
    try:
        return f"{np.mean([score(PEERS[name](s.mixture, s.rate, len(s.dry)), s) for s in scenes]):.1f}"
    except np.linalg.LinAlgError, ValueError:  # a singular matrix, or NaN in its output
        return "failed"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--fixtures", action="store_true", help="use the scenes of audio_fixtures/")
    add_dry_option(parser)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="kinds of scene")
    parser.add_argument("--sources", nargs="+", type=int, default=[2, 3], help="sources in a scene")
    parser.add_argument("--seconds", type=float, default=20, help="length of a scene")
    parser.add_argument("--rate", type=int, default=16_000, help="of synthetic sources")
    parser.add_argument("--seeds", type=int, default=3, help="scenes behind each figure")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="peers to run")
    args = parser.parse_args()
    print_row("Mean SDR, dB", "raw mics", "separator", "right count", *args.peers, heading=True)
    for name, scenes in rows(args):
        ours = [separator.separate(scene.mixture, scene.rate).stems for scene in scenes]
        pairs = list(zip(ours, scenes, strict=True))
        print_row(
            name,
            f"{np.mean([score(scene.mixture, scene) for scene in scenes]):.1f}",
            f"{np.mean([score(*pair) for pair in pairs]):.1f}",
            f"{sum(len(stems) == len(scene.truth) for stems, scene in pairs)} of {len(scenes)}",
            *(peer_score(peer, scenes) for peer in args.peers),
        )


if __name__ == "__main__":
    main()
