class Error(RuntimeError):
    """A run failed: it ran out of memory, or could not write."""


class InputError(Error, ValueError):
    """A batch, a file, a setting or an argument is wrong."""


class UnsupportedError(InputError, NotImplementedError):
    """The module or the optimiser does something that Yoke would do differently, or cannot do."""
