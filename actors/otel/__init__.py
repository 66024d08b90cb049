"""OpenTelemetry spans for runs, model calls, tool calls and waits, by the GenAI semantic conventions."""

try:
    import opentelemetry.sdk.trace  # noqa: F401
except ImportError:
    raise ImportError("the OpenTelemetry SDK is not installed: pip install 'trio-actors[otel]'") from None

from ._tracing import Tracing

__all__ = ["Tracing"]
