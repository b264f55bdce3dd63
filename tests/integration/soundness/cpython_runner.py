"""Runs one module of CPython's tests, and writes a line for each case as soon as it ends.

CPython's own report leaves out every case of a module in which one fails.
"""

import faulthandler
import json
import sys
import unittest

from test import support

name, path, seconds = sys.argv[1:]
del sys.argv[1:]


def note(case, verdict):
    with open(path, "a") as report:
        print(json.dumps([case.id(), verdict]), file=report)


class Report(unittest.TestResult):
    def addSuccess(self, case):
        note(case, None)

    def addSkip(self, case, reason):
        note(case, f"skipped: {reason}")

    def addError(self, case, error):
        note(case, self._exc_info_to_string(error, case))

    addFailure = addError

    def addSubTest(self, case, part, error):
        if error:
            self.addError(case, error)


# Otherwise every resource counts as allowed, the network too.
support.use_resources, support.verbose = [], 0
faulthandler.dump_traceback_later(int(seconds), exit=True)
unittest.defaultTestLoader.loadTestsFromName(f"test.{name}").run(Report())
