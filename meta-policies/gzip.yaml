# This policy is for a compression tool such as gzip, bzip2, xz or zstd. The tool may work on users'
# files, logs and backups. It may not change the system, run a program or use the network.
# It can reach all of every home directory, keys included, so narrow the list where you can.
version: 1
require:
  open: [path]
deny: [exec, network, ptrace, mount, modules]
allow:
  - call: open
    path: ["/home/**", "/root/**", "/srv/**", "/tmp/**", "/var/backups/**", "/var/log/**", "/var/tmp/**"]
    access: [read, write]
  # It may read compressed manuals and changelogs.
  - {call: open, path: "/usr/share/**"}
