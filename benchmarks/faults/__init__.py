"""Killing writers at random, and checking what they leave. See docs/durability.md."""
