# programs: /usr/sbin/haproxy
# This policy is for HAProxy as Debian installs it.
version: 1
# Its workers call chroot, which ascd and the tracer refuse, so Landlock enforces the path rules.
paths: landlock
# It executes itself at each reload, which `children` would allow only a limited number of times.
deny: [ptrace, mount, modules, truncate, utimes, xattr]
allow:
  # Each reload reads /etc/passwd, /etc/resolv.conf and certificates. Tools replace those files, and
  # a Landlock rule for a single file would then lapse. So this includes /etc/shadow, which only
  # the master process is privileged to read.
  - {call: open, path: "/etc/**"}
  - {call: open, path: ["/usr/share/**", "/proc/**", "/sys/devices/system/**"]}
  - {call: open, path: "/var/lib/haproxy/**", access: [read, write]}
  # The unit has it create its pid file and its master socket directly in /run.
  - {call: open, path: "/run/**", access: write}
  # It sets the mode and the owner of its sockets, and Landlock can't limit where.
  - {call: [chmod, chown], path: "/**"}
