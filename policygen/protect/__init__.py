"""Protected variables: which instructions touch them, and where their stubs and hooks can go."""
