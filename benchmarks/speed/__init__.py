"""Dreamfold's speed beside other memory stores. Run `python -m benchmarks.speed --help`."""
