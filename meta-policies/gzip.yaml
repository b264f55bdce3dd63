# A compression tool such as gzip, bzip2, xz or zstd: it works on people's files, logs and backups,
# changes nothing of the system, and neither runs a program nor uses the network. All of each home
# folder is within its reach, keys included, so narrow the list where you can.
version: 1
require:
  open: [path]
deny: [exec, network, ptrace, mount, modules]
allow:
  - call: open
    path: ["/home/**", "/root/**", "/srv/**", "/tmp/**", "/var/backups/**", "/var/log/**", "/var/tmp/**"]
    access: [read, write]
  # Compressed manuals and changelogs.
  - {call: open, path: "/usr/share/**"}
