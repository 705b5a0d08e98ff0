"""What the commands on a stack do alike."""

from collections import Counter
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from typing import Any

from nmfimg import streams
from nmfimg.cli import console, options
from nmfimg.errors import blaming

_JOB_OPTIONS = ("out_dir", "plot", "residual", "force", "memory")


def run_on_stack(command: str, inputs: tuple[Path, ...], values: dict[str, Any]) -> None:
    """`command` is the module in `commands` that does the work."""
    from nmfimg.batch.discover import Inputs, stack_files
    from nmfimg.batch.listing import read_list
    from nmfimg.pipeline.settings import Settings

    files_from, as_json, quiet = map(values.pop, ("files_from", "as_json", "quiet"))
    scheduler = values.pop("scheduler", None)
    places = {name: values.pop(name) for name in _JOB_OPTIONS if name in values}
    options.check_inputs(inputs, files_from)
    options.check_settings(values, [values.get("solver", "")])
    options.check_outputs(None, places["out_dir"], as_json=as_json)
    named = filter(None, (*inputs, values.get("parts")))
    options.refuse(
        any(map(streams.is_stream, named)), f"{command} cannot read standard input or a pipe."
    )
    settings, passed_over = Settings(**values), Counter[str]()
    blank = settings.record(inputs[0] if len(inputs) == 1 else None)
    with console.failing_with_one_line(blank, as_json=as_json):
        with console.progress(quiet=quiet) as watch, ExitStack() as connections:
            from nmfimg.commands.stack_job import StackJob

            listed = read_list(files_from) if files_from else []
            paths = stack_files(Inputs(inputs, listed), passed_over)
            if scheduler:
                from nmfimg.batch.cluster_source import Cluster

                with blaming(f"--scheduler {scheduler}"):
                    shared = [path.absolute() for path in {paths[0], paths[-1]} if path.exists()]
                    places["cluster"] = connections.enter_context(
                        closing(Cluster(scheduler, shared))
                    ).source
            job = StackJob((inputs or paths)[0], paths, settings, **places)
            record = import_module(f"nmfimg.commands.{command}").run(job, watch)
        remark = console.passed_over_note(passed_over)
        console.conclude(record, as_json=as_json, quiet=quiet, remark=remark)
