"""``python -m fastml``: run a script or a module under the switch, as ``python`` itself would."""

import argparse
import atexit
import builtins
import os
import pkgutil
import sys
import tempfile
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import CodeType, ModuleType, TracebackType

from fastml.switch._names import public_modules, replacements
from fastml.switch._report import keep_journal, report
from fastml.switch._switching import accelerate

STDIN = "-"


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != STDIN


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and the script's arguments, which are all that follow its name."""
    parser = argparse.ArgumentParser(
        "python -m fastml",
        usage="%(prog)s [--report] (SCRIPT | -m MODULE | -) [ARGUMENT ...]",
        description="Run a scikit-learn program on fastml. What fastml does not support runs in scikit-learn.",
    )
    parser.add_argument("--report", action="store_true", help="at the end, print what ran where on standard error")
    parser.add_argument("-m", action="store_true", dest="is_module", help="run a module, not a script")
    parser.add_argument("program", metavar="SCRIPT")
    end = next((place + 1 for place, word in enumerate(arguments) if not _is_option(word)), len(arguments))
    options = parser.parse_args(arguments[:end])
    if not (options.is_module or options.program == STDIN or Path(options.program).exists()):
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


def _search_first(folder: str) -> None:
    """In place of the working directory, which ``python -m`` put there."""
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _from_spec(spec: ModuleSpec | None, program: str) -> tuple[ModuleType, CodeType]:
    if spec is None:
        sys.exit(f"python -m fastml: there is no module to run in {program!r}")
    return module_from_spec(spec), spec.loader.get_code(spec.name)  # type: ignore[union-attr]


def _load(program: str, *, is_module: bool) -> tuple[ModuleType, CodeType]:
    """An empty module and its code. runpy would take the module away again before exit handlers and threads end."""
    if is_module:
        spec = find_spec(program)
        if spec is not None and spec.submodule_search_locations is not None:
            spec = find_spec(f"{program}.__main__")
        module, code = _from_spec(spec, program)
        sys.argv[0] = code.co_filename
        return module, code
    path = str(Path(program).absolute())
    module = ModuleType("__main__")
    if program == STDIN:
        _search_first("")
        module.__file__ = "<stdin>"
        return module, compile(sys.stdin.buffer.read(), module.__file__, "exec")
    if (archive := pkgutil.get_importer(path)) is not None:  # a directory or a zip file
        sys.path[: not sys.flags.safe_path] = [path]
        return _from_spec(archive.find_spec("__main__"), program)
    _search_first(str(Path(path).resolve().parent))
    module.__file__, module.__loader__ = path, SourceFileLoader("__main__", path)
    return module, compile(Path(path).read_bytes(), path, "exec")


def _from_the_script(trace: TracebackType | None) -> TracebackType | None:
    while trace is not None and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    return trace


def main() -> None:
    options, arguments = _parse(sys.argv[1:])
    if options.report:
        _report_at_exit()
    accelerate()
    sys.argv = [options.program, *arguments]
    try:
        module, code = _load(options.program, is_module=options.is_module)
        vars(module).update(__name__="__main__", __builtins__=builtins)
        sys.modules["__main__"] = module
        exec(code, vars(module))
    except Exception as error:
        trace = _from_the_script(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)
