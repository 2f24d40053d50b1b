"""Derivatives of whole functions, and checks on them, built on the engine."""
