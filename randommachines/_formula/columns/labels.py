"""R's formatting of numbers and names, and its collation of text."""

import math
import re
import unicodedata

import numpy as np

LOGICAL_LEVELS = ("FALSE", "TRUE")
_RESERVED = frozenset(
    "if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA".split()  # noqa: SIM905
)
NAME_PATTERN = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
_SYNTACTIC = re.compile(NAME_PATTERN)
_PUNCTUATION_ORDER = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_EXPANSIONS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d"})
_ACCENT_ORDER = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307"


def format_number(value: float) -> str:
    """Format up to 15 significant digits, in scientific notation only if that is shorter."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    value += 0.0  # turns -0.0 into 0.0
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    n_digits = sum(character.isdigit() for character in mantissa)
    n_decimals = max(n_digits - 1 - int(exponent), 0)
    return min(f"{value:.{n_decimals}f}", f"{mantissa}e{exponent}", key=len)


def quote_name(name: str) -> str:
    """Enclose `name` in backticks unless it is a syntactic R name."""
    if _SYNTACTIC.fullmatch(name) and name not in _RESERVED:
        return name
    escaped = name.replace("\\", "\\\\").replace("`", "\\`")
    return f"`{escaped}`"


def normalize_text(text: str) -> str:
    """Remove surrounding whitespace and byte-order marks, and apply Unicode NFC."""
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").strip())


def format_label(value: object) -> str:
    """Return the text by which a level is matched, so that 1, 1.0 and "1" are one level."""
    if isinstance(value, str):
        return normalize_text(value)
    if isinstance(value, bool | np.bool_):
        return LOGICAL_LEVELS[int(value)]
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return normalize_text(value.decode(errors="replace"))
    return normalize_text(str(value))


def make_collation_key(text: str) -> tuple[object, ...]:
    """Return the sort key of an English locale: by letters, then accents, then lower case first."""
    letters: list[tuple[bool, int]] = []
    accents = []
    cases = []
    for character in unicodedata.normalize("NFD", text):
        if unicodedata.combining(character):
            # The text whose accent comes later in the word sorts first.
            accents.append((-len(letters), _rank_character(character, _ACCENT_ORDER)))
            continue
        for letter in character.casefold().translate(_EXPANSIONS):
            # Punctuation sorts before letters and digits; unlisted marks are in Unicode order.
            rank = _rank_character(letter, _PUNCTUATION_ORDER, offset=ord(letter))
            letters.append((letter.isalnum(), rank))
            cases.append(character.isupper())
    return letters, accents, cases, text


def _rank_character(character: str, order: str, offset: int = 0) -> int:
    """Return the index of `character` in `order`, or `len(order) + offset` if it is absent."""
    return order.index(character) if character in order else len(order) + offset
