"""Errors that are the user's to fix. The command line prints them as one line, with no traceback."""


class HpcprofError(Exception):
    """Bad input, with a message that names the cause."""


class RankFileError(HpcprofError):
    """A rank file that cannot be read."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path = str(path)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class DamageWarning(UserWarning):
    """A rank file was left out, or some of its rows."""


class TraceError(HpcprofError):
    """Another tool's trace that cannot be imported. `place` is a line, a byte or the like, and may be empty."""

    def __init__(self, path: object, place: str, cause: str) -> None:
        super().__init__(str(path), place, cause)

    def __str__(self) -> str:
        return ": ".join(filter(None, self.args))


class CollectorWarning(UserWarning):
    """Something that an hpcprof.Collector could not record."""
