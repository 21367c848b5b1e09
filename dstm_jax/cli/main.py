"""The `dstm` command. JAX loads only once the flags are parsed, so mistakes show at once."""

import atexit
import gc
import io
import signal
import sys
import warnings

import typer

from dstm_jax.checks import MissingExtra
from dstm_jax.cli import comparing, fitting, scoring
from dstm_jax.cli.flags import with_flag_groups
from dstm_jax.cli.output import mute_errors, note
from dstm_jax.signals import on_stop

app = typer.Typer(
    help="Find topics in short texts.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


for command in (
    fitting.fit,
    fitting.apply,
    scoring.evaluate,
    scoring.choose_k,
    comparing.compare,
    fitting.demo,
):
    app.command()(with_flag_groups(command))


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A user's mistake gives one line and the exit status 2."""
    if arguments is None:
        arguments = sys.argv[1:]
        _collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a word's letters
    if sys.stderr is None:  # it is closed, and the next file to be opened would get its number
        mute_errors()
    with warnings.catch_warnings(), on_stop(signal.default_int_handler):
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        try:
            return app(arguments or ["--help"], "dstm", standalone_mode=False) or 0
        except typer.TyperException as error:
            message = error.format_message()
        except (ValueError, OSError, FloatingPointError, MissingExtra) as error:
            message = str(error)
    note(f"error: {' '.join(message.split())}")
    return 2


def _collect_seldom() -> None:
    """Imports make many objects and little garbage, and what is left at exit needs no search."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
