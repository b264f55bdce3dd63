"""Bounds on a meta-policy's rules, which keep every loop of the rule check short."""

MAX_ALLOWANCES = 8192
MAX_MACHINES = 16
MAX_MOVES = 64  # of all machines together: a bit for each
MAX_STATES = 32  # of one machine: a bit for each
MAX_PATTERN_SIZE = 4095
MAX_CHECKS = 32  # a bit for each
MAX_WORKERS = 64
MAX_TIMEOUT = 86400  # seconds
MAX_EPOCH = 60000  # milliseconds
# One instruction may span two pages of code, and read from two more.
MIN_RESIDENT_PAGES = 4
