"""Machine code that the rewriter makes."""
