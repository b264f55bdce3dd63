"""From the facts of a program's files to the system calls that each of its sites may make."""
