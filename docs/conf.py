"""Sphinx's settings."""

import regem

# scikit-learn writes a set_*_request method for each of these, with links into its own manual.
ROUTED = ("fit", "predict", "predict_proba", "score")

project = "regem"
release = regem.__version__
author = "The regem developers"
copyright = f"2027, {author}"

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
default_role = "literal"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False
autodoc_default_options = {"exclude-members": ", ".join(f"set_{name}_request" for name in ROUTED)}
autodoc_typehints = "none"

html_theme = "pydata_sphinx_theme"
html_theme_options = {
    "header_links_before_dropdown": 0,
    "navbar_center": [],
    "show_nav_level": 1,
    "secondary_sidebar_items": {"**": ["page-toc"], "benchmarks": []},
}
html_sidebars = {"**": ["globaltoc.html"]}
html_title = "regem"
