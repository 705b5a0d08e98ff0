"""The command line. It imports NumPy and the commands only once one of them runs."""

import _thread
import gc
import os
import signal
import sys
import threading

import click

from nmfimg import __version__
from nmfimg.cli import console
from nmfimg.cli.apply import apply
from nmfimg.cli.compare import compare
from nmfimg.cli.export import export
from nmfimg.cli.factor import factor
from nmfimg.cli.parts import parts
from nmfimg.cli.reconstruct import reconstruct
from nmfimg.cli.unmix import unmix
from nmfimg.errors import describe

EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        # Click itself would answer both of these with exit code 1, which means a failed input.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            console.error("interrupted")
            ctx.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            console.discard(sys.stdout.fileno())
            ctx.exit(EXIT_BROKEN_PIPE)


@click.group(
    cls=_Group,
    commands=[factor, compare, parts, unmix, apply, reconstruct, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="nmfimg")
def cli() -> None:
    """Fast nonnegative matrix factorization of images: M ≈ WH with W, H ≥ 0.

    \b
    nmfimg factor photo.jpg --rank 64
    nmfimg compare photo.jpg --rank 64
    """


def _raise_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands inside a finalizer; bring it back a moment later."""
    if isinstance(lost.exc_value, KeyboardInterrupt | SystemExit):
        number = signal.SIGTERM if isinstance(lost.exc_value, SystemExit) else signal.SIGINT
        threading.Timer(0.01, _thread.interrupt_main, [number]).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    # Collecting while NumPy loads, and again on exit, costs a sixth of a small run.
    gc.set_threshold(100_000)
    sys.unraisablehook = _raise_again
    console.prepare_streams()
    # As from `timeout` or a batch queue: stop the workers and restore the cursor on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Idle OpenBLAS threads spin for 25 ms by default, which starves parallel runs of nmfimg.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    try:
        status = cli.main(prog_name="nmfimg", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.UsageError as error:
        console.error(error.format_message())
        console.say(f"See `{error.ctx.command_path if error.ctx else 'nmfimg'} --help`.", err=True)
        status = error.exit_code
    except click.Abort:
        status = EXIT_INTERRUPTED
    except OSError as error:  # As when --help meets a full disk.
        console.error(describe(error))
        console.discard(sys.stdout.fileno())
        status = 1
    gc.freeze()
    sys.exit(status)
