"""The YAML language in which an administrator states what a policy must enforce."""
