"""Limits on a meta-policy, which keep every loop of the rule check short."""

MAX_ALLOWANCES = 8192
MAX_MACHINES = 16
MAX_MOVES = 64  # in all state machines together; each is one bit of a mask
MAX_STATES = 32  # in one state machine; each is one bit of a mask
MAX_PATTERN_SIZE = 4095
MAX_CHILDREN = 256
MAX_CHECKS = 32  # each is one bit of a mask
MAX_WORKERS = 64
MAX_TIMEOUT = 86400  # seconds
MAX_EPOCH = 60000  # milliseconds
# One instruction may span two pages of code, and read from two more.
MIN_RESIDENT_PAGES = 4
