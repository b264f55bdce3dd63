class GuestError(Exception):
    """The guest failed, as opposed to the command in it."""
