"""OpenTelemetry spans, if the host has set that up. A span never holds text or names."""

import sys
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def traced(operation: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Run an operation in a span named after it, which records only the type of any error."""
    name = f"dreamfold.{operation.__name__}"

    @wraps(operation)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        # A host that has not imported it has not configured it, so we never import it either.
        trace = sys.modules.get("opentelemetry.trace")
        # Its last definition is missing while another thread is still importing it.
        if trace is None or not hasattr(trace, "__all__"):
            return await operation(*args, **kwargs)
        with trace.get_tracer("dreamfold").start_as_current_span(
            name, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                return await operation(*args, **kwargs)
            except Exception as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(trace.StatusCode.ERROR)
                raise

    return run
