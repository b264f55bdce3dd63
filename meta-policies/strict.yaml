# A start for any program: every path and address must be pinned down, so the first install writes
# a template. Add `caller` to a requirement to bind each value to the code that asks for it.
version: 1
require:
  open: [path]
  exec: [caller, path]
  connect: [address]
  bind: [address]
deny: [ptrace, mount, modules, bpf, perf_event_open, userfaultfd, keyctl, add_key, request_key]
on_violation: errno
