"""Measurements of Dreamfold through its public API. Each module runs with `python -m`."""
