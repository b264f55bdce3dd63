"""Builds the table that a hardened file carries: its policy as records, and the seal over them."""
