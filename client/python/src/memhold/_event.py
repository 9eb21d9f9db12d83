"""Keeps pickles from release 0.1.0 loading, since they look for `Event` in this module."""

from memhold._generated.records import Event

__all__ = ["Event"]
