"""Side-by-side measurements, and the sweep. docs/reference/performance.md has their figures."""
