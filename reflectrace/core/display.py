"""Lets a notebook show a result as HTML, although results know nothing of the code that draws them."""

from collections.abc import Callable

# Set by the functions of the public API that hand out results.
draw: Callable[[object], str] | None = None


class ShownInNotebooks:
    __slots__ = ()

    def _repr_html_(self) -> str | None:
        """With None, a notebook shows the `repr`."""
        return draw(self) if draw else None
