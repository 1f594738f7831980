"""The version of Hermes whose behaviour our findings describe, and that the tests run."""

KNOWN_VERSION = "0.19.0"
