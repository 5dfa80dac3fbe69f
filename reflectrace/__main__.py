"""Where the `reflectrace` command starts."""

import sys

from reflectrace.cli import exits, launch


def main() -> None:
    # Loading Typer and all the commands would keep the agent of a `run` waiting for a quarter of a second.
    if (given := launch.plain_arguments(sys.argv[1:])) is not None:
        exits.run_and_exit(lambda: launch.launch(**given))
    else:
        from reflectrace.cli.main import main

        main()


if __name__ == "__main__":
    main()
