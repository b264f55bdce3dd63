# This is a starting point for any program. Every path and address needs a rule, so the first
# install writes a template. Add `caller` to a requirement to bind each value to the code using it.
version: 1
require:
  open: [path]
  exec: [caller, path]
  connect: [address]
  bind: [address]
deny: [ptrace, mount, modules, bpf, perf_event_open, userfaultfd, keyctl, add_key, request_key]
on_violation: errno
