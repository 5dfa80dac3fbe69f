"""Where the `reflectrace` command starts."""

import atexit
import gc
import sys

from reflectrace.cli import exits, launch


def main() -> None:
    # Python would spend a seventh of a short command's time collecting its modules, just before the process ends.
    atexit.register(gc.freeze)
    # Loading Typer and all the commands would keep the agent of a `run` waiting for a quarter of a second.
    if (given := launch.plain_arguments(sys.argv[1:])) is not None:
        exits.run_and_exit(lambda: launch.launch(**given))
    else:
        from reflectrace.cli.main import main

        main()


if __name__ == "__main__":
    main()
