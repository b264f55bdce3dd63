"""The benchmarks. docs/reference/performance.md has their results.

Each module here is the command behind one `make` target. cases/ has the measurements, harness/
their shared code, programs/ their C sources, and suites/ the whole-program workloads.
"""
