"""Exceptions in a form that survives pickling, which asc's and pytest's own don't."""

import traceback

import pytest


class HostTraceback(Exception):
    pass


class Failure:
    def __init__(self, error):
        self.is_skip = isinstance(error, pytest.skip.Exception)
        self.kind = None if self.is_skip else type(error)
        self.arguments, self.attributes = error.args, vars(error)
        self.traceback = "".join(traceback.format_exception(error))

    def raise_again(self):
        if self.is_skip:
            pytest.skip(self.attributes["msg"])
        error = self.kind.__new__(self.kind, *self.arguments)
        error.args = self.arguments
        vars(error).update(self.attributes)
        raise error from HostTraceback(self.traceback)
