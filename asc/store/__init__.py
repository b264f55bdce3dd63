"""The store: this host's key, its list of hardened programs, their later seals, and the log."""
