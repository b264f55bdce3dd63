"""Helpers and pytest plug-ins that the tests of several features share."""

# If this environment variable is set, a skipped test fails; see requirements.py.
MUST_RUN = "ASC_TESTS_MUST_RUN"
