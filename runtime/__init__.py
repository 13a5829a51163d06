"""Dreamfold: event-sourced long-term memory for LLM agents. Start with `dreamfold.open`."""

# Each name is loaded on first use, so that `dreamfold --help` does not wait for numpy.
# `__init__.pyi` lists the names, for this loader and for type checkers alike.
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
