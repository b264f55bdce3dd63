version: 1
checks:
  - {check: secret, file: brief_secret.token}
