"""The one HTTP layer: TLS, deadlines, size caps, redirects, address checks and tracing."""
