import random

from reflectrace.text import similarity
from reflectrace.text.similarity import likeness

_PLAIN = "the river keeps its slow course past mills and meadows until evening brings a colder wind".split()
_ODD = ["Straße", "STRASSE", "don't", "l’eau", "-4", "x_1", "海", "é", "(", "well-kept", "\n", "  ", "."]
_CODE = ["\n# note 1\n", "\n// why (2)\n", "\n```\n", "\nreturn x\n", "\n#\n"]


def test_the_quick_tests_hide_no_repeat(monkeypatch):
    chance, pairs = random.Random(0), []
    for _ in range(1500):
        odd = chance.choice([_PLAIN, _ODD, _ODD + _CODE, _CODE])
        left = chance.choices(_PLAIN, k=chance.randrange(1, 60)) + chance.choices(odd, k=chance.randrange(5))
        chance.shuffle(left)
        right = left.copy()
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(len(right) + 1)
            right[at : at + chance.randrange(2)] = chance.choices([*odd, "quiet"], k=chance.randrange(2))
        if 0.6 < (len(a := " ".join(left)) + 20) / (len(b := " ".join(right)) + 20) < 1.6 and a != b:
            pairs.append((a, b))
    quick = [likeness(*pair) for pair in pairs]

    monkeypatch.setattr(similarity, "_differ_in_vocabulary", lambda *_: False)
    assert quick == [similarity._likeness.__wrapped__(*pair) for pair in pairs]
    assert min(map(quick.count, ("exact", "near", None))) > 10
