"""Build the site with ``sphinx-build docs build/site``."""

from importlib.metadata import version as installed

project = "fastml"
release = installed(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme = "furo"
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_heading_anchors = 2

autosummary_ignore_module_all = False
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False
