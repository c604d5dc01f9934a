"""Public classes and functions are stored under their public paths, so that private modules are free to move."""

import sys

# Release 0.2.0 stored results and functions under these private modules. Each maps to the package that exports them.
FORMER_MODULES = {
    "fastml._backend.dispatch": "fastml",
    "fastml._backend.parity": "fastml",
    "fastml._backend.report": "fastml",
    "fastml._base.inference": "fastml.linear_model",
    "fastml.association._mining": "fastml.association",
    "fastml.association._results": "fastml.association",
    "fastml.diagnostics._ablation": "fastml.diagnostics",
    "fastml.diagnostics._diagnose": "fastml.diagnostics",
    "fastml.diagnostics._errors": "fastml.diagnostics",
    "fastml.diagnostics._rates": "fastml.diagnostics",
    "fastml.diagnostics._trials": "fastml.diagnostics",
    "fastml.ensemble._stumps": "fastml.ensemble",
    "fastml.feature_selection._information": "fastml.feature_selection",
    "fastml.hmm._base": "fastml.hmm",
    "fastml.linear_model._lasso_path": "fastml.linear_model",
    "fastml.mdp._learning": "fastml.mdp",
    "fastml.mdp._planning": "fastml.mdp",
    "fastml.plot._curves": "fastml.plot",
    "fastml.plot._images": "fastml.plot",
    "fastml.plot._paths": "fastml.plot",
    "fastml.plot._regions": "fastml.plot",
}


def publish(name: str) -> None:
    """Make this package the ``__module__``, which pickle stores, of all that it exports from private modules.

    The package also stands in for those of its former modules that are gone. Call this at the end of ``__init__.py``,
    when any that remain have been imported.
    """
    package = sys.modules[name]
    for export in package.__all__:
        member = getattr(package, export)
        home = getattr(member, "__module__", "")
        if home.startswith("fastml.") and "._" in home:
            member.__module__ = name
    for former, home in FORMER_MODULES.items():
        if home == name:
            sys.modules.setdefault(former, package)
