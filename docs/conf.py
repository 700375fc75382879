"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`."""

import skcf

project = "skcf"
release = skcf.__version__
copyright = "the skcf developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
default_role = "literal"
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,RegressorMixin,BaseCrossValidator,BaseException",
    "exclude-members": "get_metadata_routing,set_fit_request,set_partial_fit_request,"
    "set_predict_request,set_score_request,set_split_request",
}
html_theme_options = {"page_width": "1150px"}
