"""English for the formant synthesiser: its sounds in ARPAbet, a few words, and sentences made of them."""

from dataclasses import dataclass, replace

import numpy as np

Formants = tuple[float, float, float]


@dataclass(frozen=True)
class Segment:
    """A steady target of the vocal tract, in hertz for a low voice."""

    seconds: float
    formants: Formants
    voicing: float = 0.0
    breath: float = 0.0  # noise through the formants
    hiss: float = 0.0  # noise made at the teeth, lips or palate
    hiss_band: tuple[float, float] = (4000, 2000)  # centre and width
    nasal: float = 0.0
    glide: float = 0.035  # seconds that the formants take to reach and to leave the target


SILENCE = Segment(0.1, (500, 1500, 2500), glide=0.001)

_VOWELS: dict[str, tuple[float, tuple[Formants, ...]]] = {
    "IY": (0.15, ((290, 2200, 2950),)),
    "IH": (0.11, ((410, 1880, 2560),)),
    "EH": (0.13, ((560, 1750, 2480),)),
    "AE": (0.19, ((690, 1680, 2420),)),
    "AA": (0.18, ((730, 1130, 2500),)),
    "AO": (0.17, ((540, 850, 2480),)),
    "AH": (0.12, ((630, 1220, 2500),)),
    "AX": (0.06, ((490, 1400, 2480),)),
    "UW": (0.17, ((350, 1200, 2250), (310, 900, 2220))),
    "ER": (0.14, ((460, 1300, 1600),)),
    "EY": (0.18, ((490, 1850, 2520), (330, 2180, 2750))),
    "AY": (0.22, ((720, 1200, 2500), (420, 1900, 2550))),
    "OW": (0.19, ((550, 1050, 2400), (410, 820, 2350))),
    "AW": (0.23, ((720, 1380, 2480), (460, 930, 2380))),
}
_LIPS, _GUM, _PALATE = (240, 900, 2150), (240, 1700, 2650), (240, 1950, 2350)
_CONSONANTS = {
    "W": Segment(0.08, (300, 620, 2200), 0.55, glide=0.02),
    "Y": Segment(0.07, (260, 2150, 3000), 0.55, glide=0.02),
    "R": Segment(0.075, (330, 1050, 1400), 0.65, glide=0.02),
    "L": Segment(0.075, (350, 1000, 2850), 0.6, glide=0.012),
    "M": Segment(0.08, _LIPS, 0.6, nasal=1, glide=0.004),
    "N": Segment(0.07, _GUM, 0.6, nasal=1, glide=0.004),
    "S": Segment(0.115, (320, 1500, 2600), hiss=0.3, hiss_band=(6200, 1300)),
    "Z": Segment(0.08, (250, 1500, 2600), 0.25, hiss=0.17, hiss_band=(6000, 1300)),
    "SH": Segment(0.115, (300, 1850, 2700), hiss=0.35, hiss_band=(3200, 900)),
    "F": Segment(0.1, (330, 1050, 2100), hiss=0.045, hiss_band=(4500, 4500)),
    "V": Segment(0.06, (240, 1050, 2100), 0.25, hiss=0.025, hiss_band=(4500, 4500)),
    "TH": Segment(0.1, (320, 1350, 2600), hiss=0.035, hiss_band=(6500, 4000)),
    "DH": Segment(0.045, (270, 1350, 2600), 0.25, hiss=0.025, hiss_band=(6000, 4000)),
}
_STOPS = {  # voiceless and voiced: where the tract closes, and the burst's strength and band
    ("P", "B"): (_LIPS, 0.12, (900, 1500)),
    ("T", "D"): (_GUM, 0.3, (4500, 1300)),
    ("K", "G"): (_PALATE, 0.3, (2100, 450)),
}


def _sounds() -> dict[str, tuple[Segment, ...]]:
    sounds: dict[str, tuple[Segment, ...]] = {name: (segment,) for name, segment in _CONSONANTS.items()}
    for name, (seconds, targets) in _VOWELS.items():
        sounds[name] = tuple(Segment(seconds / len(targets), f, 1.0, 0.02, glide=0.045) for f in targets)
    for (voiceless, voiced), (place, strength, band) in _STOPS.items():
        closure = Segment(0.06, place, hiss_band=band, glide=0.004)
        burst = replace(closure, seconds=0.02, hiss=strength)
        puff = Segment(0.04, (420, (place[1] + 1500) / 2, place[2]), breath=0.3, hiss_band=band)
        sounds[voiceless] = (closure, burst, puff)
        sounds[voiced] = (replace(closure, voicing=0.15, nasal=1), replace(burst, seconds=0.01, voicing=0.3))
    return sounds


SOUNDS = _sounds()

_NAMES = {"we": "W IY", "they": "DH EY", "you": "Y UW", "I": "AY"}
_HELPERS = {"will": "W IH L", "can": "K AE N", "may": "M EY", "never": "N EH V ER", "always": "AO L W EY Z"}
_VERBS = {
    "see": "S IY",
    "need": "N IY D",
    "like": "L AY K",
    "love": "L AH V",
    "find": "F AY N D",
    "play": "P L EY",
    "follow": "F AA L OW",
    "use": "Y UW Z",
    "show": "SH OW",
}
_COUNTS = {
    "two": "T UW",
    "three": "TH R IY",
    "four": "F AO R",
    "five": "F AY V",
    "six": "S IH K S",
    "seven": "S EH V AX N",
    "nine": "N AY N",
}
_QUALITIES = {
    "yellow": "Y EH L OW",
    "small": "S M AO L",
    "green": "G R IY N",
    "new": "N UW",
    "slow": "S L OW",
    "loud": "L AW D",
    "easy": "IY Z IY",
    "blue": "B L UW",
}
_THINGS = {
    "flowers": "F L AW ER Z",
    "rooms": "R UW M Z",
    "shoes": "SH UW Z",
    "stars": "S T AA R Z",
    "windows": "W IH N D OW Z",
    "stories": "S T AO R IY Z",
    "rivers": "R IH V ER Z",
    "lines": "L AY N Z",
}
_TIMES = {
    "today": "T AX D EY",
    "tomorrow": "T AX M AA R OW",
    "now": "N AW",
    "on Sunday": "AA N S AH N D EY",
    "this year": "DH IH S Y IH R",
}


def sentence(rng: np.random.Generator) -> list[tuple[str, str]]:
    """Words and their sounds, such as "we will see three yellow flowers tomorrow"."""
    slots = (
        (_NAMES, 1),
        (_HELPERS, 0.7),
        (_VERBS, 1),
        (_COUNTS, 0.8),
        (_QUALITIES, 0.7),
        (_THINGS, 1),
        (_TIMES, 0.6),
    )
    return [list(words.items())[rng.integers(len(words))] for words, chance in slots if rng.random() < chance]
