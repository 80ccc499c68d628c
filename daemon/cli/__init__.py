"""The `offbeat` command. Its modules import heavy libraries only inside commands, so that help comes at once."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from offbeat.daemon.cli.options import app
from offbeat.daemon.cli.output import warn
from offbeat.daemon.logs import log_to_stderr
from offbeat.online.errors import OffbeatError

# Importing a module declares its commands. Help lists them in this order.
MODULES: list[str] = [
    "run",
    "files",
    "evaluate",
    "parse",
    "send",
    "models",
    "watch",
    "control",
]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"offbeat {version('offbeat')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Numba loads SciPy's linear algebra wherever that is installed. No kernel uses it, and it costs time and memory.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    # Walking through Numba's objects for garbage, while they load and again at exit, takes a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for module in MODULES:
        import_module(f"{__name__}.{module}")
    log_to_stderr()
    try:
        app(prog_name="offbeat")
    except OffbeatError as error:
        warn(str(error))
        sys.exit(1)
    except RuntimeError as error:
        if "no locator available" not in str(error):  # Numba has no type for this.
            raise
        warn("there is nowhere to keep compiled code: set NUMBA_CACHE_DIR to a folder that this user can write to")
        sys.exit(1)
    except OSError as error:
        warn(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
