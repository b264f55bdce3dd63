# programs: /usr/sbin/php-fpm*
# This policy is for PHP-FPM as Debian installs it, running the scripts in /var/www.
version: 1
deny: [ptrace, mount, modules]
# Without this key, the FFI extension would let PHP make any system call.
libraries: installed
allow:
  - {call: open, path: ["/etc/php/**", "/usr/share/php/**", "/usr/share/php*/**"]}
  # Give `access: [read, write]` to the directories in which a site keeps uploads or caches.
  - {call: open, path: "/var/www/**"}
  - {call: open, path: ["/var/lib/php/sessions/**", "/run/php/**"], access: [read, write]}
  - {call: open, path: ["/var/log/php*.log", "/var/log/php*.log.slow", "/var/log/php*/**"], access: write}
  # These are uploads, large requests, and the lock of the opcode cache.
  - {call: open, path: ["/tmp/php*", "/tmp/.ZendSem.*"], access: [read, write]}
  - {call: open, path: ["/etc/ssl/openssl.cnf", "/etc/ssl/certs/**", "/usr/share/ca-certificates/**"]}
  # It executes itself at each reload, which `children` would allow only a limited number of times.
  # For mail(), list /bin/sh and /usr/sbin/sendmail too.
  - {call: exec, path: "/usr/sbin/php-fpm*"}
  - {call: [chmod, chown], path: "/run/php/*"}
  - {call: bind, address: ["/run/php/*", "localhost:9000-9099"]}
  # List here the databases and other servers that the scripts use, such as "localhost:5432".
  - {call: connect, address: ["*:53", "/run/php/*", "/run/systemd/notify"]}
