# programs: /usr/lib/postfix/sbin/master
# This policy is for Postfix as Debian installs it, delivering to /var/mail and to other hosts.
version: 1
# Its daemons call chroot, which ascd and the tracer refuse, so Landlock enforces the path rules.
paths: landlock
deny: [ptrace, mount, modules, truncate]
allow:
  # Each new daemon reads /etc/passwd, the aliases and certificates. Tools replace those files, and
  # a Landlock rule for a single file would then lapse. So this includes /etc/shadow, which only
  # the daemons that run as root are privileged to read.
  - {call: open, path: "/etc/**"}
  # The commands in aliases and in master.cf must be readable. These rules bind them too.
  - {call: open, path: ["/usr/**", "/proc/**"]}
  - {call: open, path: ["/var/spool/postfix/**", "/var/lib/postfix/**"], access: [read, write]}
  # For ~/.forward, ~/Maildir or virtual mailboxes, add their directories, such as "/home/**".
  - {call: open, path: "/var/mail/**", access: [read, write]}
  # A queue file's mode and times say when to deliver it. Landlock can't limit such changes.
  - {call: [chmod, chown, utimes, xattr], path: "/**"}
