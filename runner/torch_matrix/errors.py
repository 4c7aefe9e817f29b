"""Errors that users see as a short message. Each carries the exit status that it ends with."""


class MatrixError(Exception):
    """The runner could not do its part."""

    exit_code = 3

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message}\n{self.remedy}" if self.remedy else self.message


class InputError(MatrixError):
    """A file, flag or name that the user gave is wrong."""

    exit_code = 2


class BuildError(MatrixError):
    """An environment does not exist or could not be built. Its cells are `unavailable`."""

    def __init__(self, message: str, remedy: str = "", log: str = "") -> None:
        super().__init__(message, remedy)
        self.log = log


class CompileError(BuildError):
    """The user's project does not build in an environment. Its cells are `fail`."""


class HostError(MatrixError):
    """A Docker engine is out of reach. Its cells move to another host, or end as `error`."""


class CancelledError(MatrixError):
    """The run was interrupted, or no longer needs this piece of work."""

    exit_code = 130

    def __init__(self, message: str = "interrupted") -> None:
        super().__init__(message)
