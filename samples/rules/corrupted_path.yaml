# Each function may write its own file, in any directory named `service`.
version: 1
require:
  open: [caller, path]
allow:
  - {call: open, path: "/**/service/config", access: write, caller: save_config}
  - {call: open, path: "/**/service/log", access: write, caller: write_log}
