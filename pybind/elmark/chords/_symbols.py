"""Rewrites the chord symbols of lead sheets, such as Am and G7/B, in Harte syntax."""

import re

from elmark.chords._vocabulary import NO_CHORD, classes_of, root_of

_SPELLINGS = {
    "maj": ("", "maj", "M", "major"),
    "min": ("m", "min", "mi", "-", "minor"),
    "dim": ("dim", "o", "°"),
    "dim7": ("dim7", "o7", "°7"),
    "hdim7": ("m7b5", "min7b5", "-7b5", "m7-5", "ø", "ø7", "hdim7"),
    "aug": ("aug", "+"),
    "aug(b7)": ("aug7", "+7", "7+"),
    "minmaj7": ("mM7", "mmaj7", "mMaj7", "minmaj7", "m(maj7)"),
    "maj6": ("6", "maj6"),
    "maj6(9)": ("6/9", "69"),
    "min6": ("m6", "min6", "-6"),
    "sus2": ("sus2", "2"),
    "sus4": ("sus4", "sus"),
    "sus4(b7)": ("7sus4", "7sus"),
    "sus4(b7,9)": ("9sus4", "9sus"),
    "5": ("5",),
    **{n: (n,) for n in ("7", "9", "11", "13")},
    **{f"maj{n}": (f"maj{n}", f"Maj{n}", f"M{n}", f"Δ{n}") for n in (7, 9, 13)},
    **{f"min{n}": (f"m{n}", f"min{n}", f"mi{n}", f"-{n}") for n in (7, 9, 11, 13)},
}
_QUALITIES = {spelling: quality for quality, all_ in _SPELLINGS.items() for spelling in all_}
_ADDITION = r"(?:add[b#]?|[b#])(?:1[13]|[24569])"
_SYMBOL = re.compile(
    rf"(?P<root>[A-G][b#]?):?"
    rf"(?P<quality>{'|'.join(map(re.escape, sorted(_QUALITIES, key=len, reverse=True)))})"
    rf"(?P<additions>(?:[(,]?{_ADDITION}\)?)*)(?:/(?P<bass>[A-G][b#]?))?"
)
_DEGREES = ("1", "b2", "2", "b3", "3", "4", "b5", "5", "b6", "6", "b7", "7")


def harte_label(symbol: str) -> str:
    """Return a chord in Harte syntax. One that is already so written is unchanged."""
    try:
        classes_of(symbol)
    except ValueError:
        return _rewritten(symbol)
    return symbol


def _rewritten(symbol: str) -> str:
    if symbol in ("NC", "N.C.", "N.C", "N/C"):
        return NO_CHORD
    match = _SYMBOL.fullmatch(symbol.replace("♯", "#").replace("♭", "b"))
    if match is None or symbol.endswith(":"):
        raise ValueError(f"{symbol[:40]!r} is not a chord, such as C, F#:min7, F#m7 or N")
    shorthand, _, listed = _QUALITIES[match["quality"]].rstrip(")").partition("(")
    degrees = [listed] if listed else []
    for addition in re.findall(_ADDITION, match["additions"]):
        degrees += ["*5", addition] if addition in ("b5", "#5") else [addition.removeprefix("add")]
    label = f"{match['root']}:{shorthand}" + (f"({','.join(degrees)})" if degrees else "")
    if match["bass"]:
        label += "/" + _DEGREES[(root_of(match["bass"]) - root_of(match["root"])) % 12]
    return label
