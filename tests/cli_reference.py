"""Prints docs/cli.md from the commands' own `--help`. Run it with `make docs`."""

import click

from nmfimg.cli import cli

INTRODUCTION = """\
# Command reference

`make docs` generates this page from `--help`.

| exit code | meaning |
| --: | :-- |
| 0 | all done; reaching `--max-iter` counts as done |
| 1 | an input could not be used, or its run [failed](method.md#stopping) |
| 2 | wrong usage |
| 130 | interrupted |
| 141 | standard output was closed |
| 143 | terminated by SIGTERM |

Results go to standard output, and progress and errors to standard error. With `-o -` or `--log -`
the summary goes to standard error too. The progress bar appears only on a terminal, and `NO_COLOR`
is honoured. Put `--` before a file name that starts with a dash.

A failure that nmfimg did not foresee says that it is a bug. `NMFIMG_TRACEBACK=1` prints the
traceback of any failure.
"""


def reference():
    root = click.Context(cli, info_name="nmfimg", terminal_width=96, **cli.context_settings)
    contexts = [click.Context(command, root, name) for name, command in cli.commands.items()]
    sections = (
        f"\n## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
        for context in [root, *contexts]
    )
    return INTRODUCTION + "".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
