"""The measurements that `make bench` and `make bench-encryption` run, one module per feature."""
