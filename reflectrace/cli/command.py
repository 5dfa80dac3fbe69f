"""What Typer's own command lacks: options of two values, and help that shows no Python types."""

from typing import Any

from typer.core import TyperCommand

# The metavar of an option that takes two values and is repeatable. Typer can parse one, but has no type for it.
PAIR = "OLD NEW"


class Command(TyperCommand):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in self.params:
            if option.metavar == PAIR:
                option.nargs = 2

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Each argument as its metavar spells it. Typer would add braces and dots, as in `{-- COMMAND}...`."""
        arguments = (one for one in self.params if one.param_type_name == "argument")
        return ["[OPTIONS]", *(f"{one.metavar}" if one.required else f"[{one.metavar}]" for one in arguments)]


def show_plainly(parameter: Any) -> None:
    """Typer would show `<list[str]>` beside an argument, `--json <bool>`, and choices broken in mid-word."""
    if parameter.param_type_name == "argument":
        parameter.display_type_rich = lambda ctx: None
    elif parameter.is_flag:
        parameter.metavar = ""
    elif parameter.metavar is None:
        parameter.display_type_rich = lambda ctx: parameter.display_type(ctx).strip("<>").replace("|", ", ")
