"""What a word that no tool has was meant to be."""

import string
from collections.abc import Mapping

_SHORTEST = 3
_SHORTEST_WITH_TWO_SLIPS = 7
_LONGEST = 24


def corrected(word: str, vocabulary: Mapping[str, int]) -> list[str]:
    """The nearest word, or the two that were run together. `vocabulary` counts the tools that have each."""
    if not (_SHORTEST <= len(word) <= _LONGEST and word.isascii() and word.isalpha()):
        return []
    slips = _one_slip_from(word)
    near = [each for each in slips if each in vocabulary]
    if len(word) <= _SHORTEST + 1:  # Most short words are one slip from another.
        near = [each for each in near if each[0] == word[0] and len(each) >= len(word)]
    if not near:
        for cut in range(_SHORTEST, len(word) - _SHORTEST + 1):
            if word[:cut] in vocabulary and word[cut:] in vocabulary:
                return [word[:cut], word[cut:]]
    if not near and len(word) >= _SHORTEST_WITH_TWO_SLIPS:
        alike = (each for each in vocabulary if each[0] == word[0] and abs(len(each) - len(word)) <= 2)
        near = [each for each in alike if not slips.isdisjoint(_shortened_or_swapped(each))]
    # People seldom get the first letter wrong, and more often drop or swap letters than add them.
    return sorted(
        near, key=lambda each: (each[0] != word[0], len(each) < len(word), -vocabulary[each], each)
    )[:1]


def _shortened_or_swapped(word: str) -> list[str]:
    shortened = [word[:at] + word[at + 1 :] for at in range(len(word))]
    return shortened + [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1)]


def _one_slip_from(word: str) -> set[str]:
    return {
        word[:at] + letter + word[at + replaced :]
        for at in range(len(word) + 1)
        for letter in string.ascii_lowercase
        for replaced in (0, 1)
    }.union(_shortened_or_swapped(word))
