# programs: /usr/lib/postgresql/*/bin/postgres
# This policy is for PostgreSQL as Debian installs it. Not even a superuser's pg_read_file or COPY
# gets past it.
version: 1
deny: [ptrace, mount, modules]
# For archive_command, list /bin/sh and the programs that it runs. The rules below bind them too.
children: []
allow:
  - {call: open, path: ["/etc/postgresql/**", "/etc/postgresql-common/**", "/usr/share/postgresql/**"]}
  # Add here each tablespace, and the directories for COPY.
  - {call: open, path: ["/var/lib/postgresql/**", "/run/postgresql/**"], access: [read, write]}
  - {call: open, path: "/var/log/postgresql/**", access: [read, write]}
  # Parallel queries and the statistics use shared memory.
  - {call: open, path: "/dev/shm/PostgreSQL.*", access: [read, write]}
  - {call: open, path: "/proc/self/oom_score_adj", access: write}
  # Full-text search finds its dictionaries through symlinks, and LLVM looks at the processor.
  - {call: open, path: ["/var/cache/postgresql/**", "/usr/share/hunspell/**", "/proc/cpuinfo"]}
  # OpenSSL's configuration and certificates, and the key that a new cluster uses.
  - {call: open, path: ["/etc/ssl/openssl.cnf", "/etc/ssl/certs/**", "/usr/share/ca-certificates/**"]}
  - {call: open, path: "/etc/ssl/private/ssl-cert-snakeoil.key"}
  - {call: [chmod, utimes], path: "/run/postgresql/*"}
  # Each further cluster takes the next port.
  - {call: bind, address: ["*:5432-5439", "/run/postgresql/*"]}
  # A replica, dblink and postgres_fdw also need their servers' addresses.
  - {call: connect, address: ["*:53", "localhost:5432-5439", "/run/postgresql/*", "/run/systemd/notify"]}
