"""``python -m fastml``: run a script or a module under the switch, as ``python`` itself would."""

import argparse
import atexit
import os
import runpy
import sys
import tempfile
from pathlib import Path
from types import TracebackType

from fastml.switch._names import public_modules, replacements
from fastml.switch._report import keep_journal, report
from fastml.switch._switching import accelerate


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and the script's arguments, which are all that follow its name."""
    parser = argparse.ArgumentParser(
        "python -m fastml",
        usage="%(prog)s [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a scikit-learn program on fastml. What fastml does not support runs in scikit-learn.",
    )
    parser.add_argument("--report", action="store_true", help="at the end, print what ran where on standard error")
    parser.add_argument("-m", action="store_true", dest="is_module", help="run a module, not a script")
    parser.add_argument("program", metavar="SCRIPT")
    end = next((place + 1 for place, word in enumerate(arguments) if not word.startswith("-")), len(arguments))
    options = parser.parse_args(arguments[:end])
    if not options.is_module and not Path(options.program).exists():
        parser.error(f"there is no file {options.program!r}")
    return options, arguments[end:]


def _report_at_exit() -> None:
    descriptor, path = tempfile.mkstemp(prefix="fastml-report-")
    os.close(descriptor)
    keep_journal(path, public_modules(), replacements())
    owner = os.getpid()

    def finish() -> None:
        if os.getpid() == owner:  # not a forked child
            print(report(path), file=sys.stderr)
            Path(path).unlink()

    atexit.register(finish)


def _from_the_script(trace: TracebackType | None) -> TracebackType | None:
    while trace is not None and trace.tb_frame.f_globals["__name__"] in (__name__, runpy.__name__):
        trace = trace.tb_next
    return trace


def main() -> None:
    options, arguments = _parse(sys.argv[1:])
    if options.report:
        _report_at_exit()
    accelerate()
    sys.argv = [options.program, *arguments]
    try:
        if options.is_module:
            runpy.run_module(options.program, run_name="__main__", alter_sys=True)
        else:
            if not sys.flags.safe_path:
                sys.path[0] = str(Path(options.program).resolve().parent)
            runpy.run_path(options.program, run_name="__main__")
    except Exception as error:
        trace = _from_the_script(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)
