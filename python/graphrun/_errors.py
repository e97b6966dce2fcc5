"""The package's exceptions."""


class Error(RuntimeError):
    """graphrun could not do what was asked. The message says why."""


class CompileError(Error):
    """A variant does not compile. The message holds the compiler's log."""


class WrongAnswer(Error):
    """A variant's output differs from the expected answer."""
