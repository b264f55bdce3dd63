version: 1
states:
  - name: one-record-at-a-time
    start: closed
    moves:
      - {in: closed, call: open, path: "/**/records/*", to: opened}
      - {in: opened, call: close, path: "/**/records/*", to: closed}
