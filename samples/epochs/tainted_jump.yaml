version: 1
checks:
  - {check: taint}
