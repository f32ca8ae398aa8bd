"""Failures that a user can act on. The command line prints them as one line."""


class StreamerError(Exception):
    """The base of every expected failure."""


class InputError(StreamerError):
    """A file or message cannot be used. The text names it, the place and the cause."""


class SettingsError(StreamerError):
    """A setting is unknown, out of range, or at odds with the state."""


class StateError(StreamerError):
    """The database or the snapshots are missing, damaged or held by another writer."""
