"""The keepalive pass, with its alerts and metrics."""
