import pytest

from reflectrace.text.phrases import counted, money


@pytest.mark.parametrize(
    ("usd", "rounded", "exact"),
    [
        (0, "$0.00", "$0.00"),
        (1e-12, "<$0.000001", "<$0.000001"),
        (0.00042, "$0.00042", "$0.00042"),
        (0.01234, "$0.012", "$0.01234"),
        (0.0996, "$0.10", "$0.0996"),
        (0.504, "$0.50", "$0.504"),
        (12000, "$12,000.00", "$12,000.00"),
    ],
)
def test_money(usd, rounded, exact):
    assert (money(usd), money(usd, exact=True)) == (rounded, exact)


def test_counted_nouns():
    assert [counted(count, "step") for count in (0, 1, 1.0, 1200)] == [
        "0 steps",
        "1 step",
        "1 step",
        "1,200 steps",
    ]
    assert counted(2, "retry", "retries") == "2 retries"
