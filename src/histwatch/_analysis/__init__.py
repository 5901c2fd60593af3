"""From a Request and its Reply to a CallRecord. No OpenTelemetry and no I/O."""
