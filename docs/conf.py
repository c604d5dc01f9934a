"""Build the site with ``sphinx-build docs build/site``."""

import re
from importlib.metadata import version as installed
from typing import Any

project = "fastml"
release = installed(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme = "furo"
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_heading_anchors = 3

autosummary_ignore_module_all = False
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False
suppress_warnings = ["ref.ref", "ref.term"]  # methods inherited from scikit-learn cite its own guide and glossary


def escape_underscores(app: Any, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """In a shape such as (n_iter_,), reStructuredText would take the name for a link."""
    lines[:] = [re.sub(r"(shape .*)", lambda shape: re.sub(r"_\b(?!`)", r"\\_", shape[0]), line) for line in lines]


def skip_imported(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool | None:
    """The splitters and scorers are scikit-learn's, and its own manual describes them."""
    is_top_level = getattr(member, "__qualname__", "") == name
    return True if is_top_level and member.__module__.startswith("sklearn.") else None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", skip_imported)
    app.connect("autodoc-process-docstring", escape_underscores, priority=0)
