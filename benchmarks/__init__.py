"""Side-by-side measurements, and the sweep. docs/performance.md has their figures."""
