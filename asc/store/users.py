"""Tells the accounts of people from those of services."""

import pwd

DYNAMIC_USERS = range(61184, 65520)
_LAST_SYSTEM_USER = 999
_NOBODY = 65534


def is_ordinary(user: int) -> bool:
    return not (user <= _LAST_SYSTEM_USER or user in DYNAMIC_USERS or user == _NOBODY)


def user_name(user: int) -> str:
    try:
        return pwd.getpwuid(user).pw_name
    except KeyError:
        return str(user)
