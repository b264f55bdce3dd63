"""Deep rules: paths, addresses, callers and state, from a meta-policy to what a table holds."""
