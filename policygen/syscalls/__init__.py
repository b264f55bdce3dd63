"""The system call table, and what each call does with its arguments."""
