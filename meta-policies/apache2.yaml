# programs: /usr/sbin/apache2
# This policy is for Apache as Debian installs it, serving files on the standard ports.
version: 1
deny: [ptrace, mount, modules]
# List here CGI scripts and piped loggers. The rules below bind them too.
children: []
allow:
  - {call: open, path: ["/etc/apache2/**", "/usr/share/apache2/**", "/var/www/**"]}
  - {call: open, path: ["/etc/mime.types", "/usr/share/javascript/**"]}
  # OpenSSL's configuration and certificates. Add the server's own key if it is kept elsewhere.
  - {call: open, path: ["/etc/ssl/openssl.cnf", "/etc/ssl/certs/**", "/usr/share/ca-certificates/**"]}
  - {call: open, path: "/var/log/apache2/**", access: write}
  - call: open
    path: ["/run/apache2/**", "/run/lock/apache2/**", "/var/cache/apache2/**"]
    access: [read, write]
  # A proxied request's body is buffered here. Debian's unit gives Apache a /tmp of its own.
  - {call: open, path: ["/tmp/apr-tmp.*", "/tmp/modproxy.tmp.*"], access: [read, write]}
  - {call: [chmod, chown], path: "/run/apache2/**"}
  - {call: bind, address: ["*:80", "*:443", "/run/apache2/**"]}
  # Apache wakes its workers by connecting to its own ports.
  - call: connect
    address: ["localhost:80", "localhost:443", "0.0.0.0:80", "0.0.0.0:443", "[::]:80", "[::]:443"]
  # It looks up its own name, and libc sorts the answers by connecting to port 0 of each.
  - {call: connect, address: "*:0"}
  # List here the upstream servers, such as "127.0.0.1:9000" or "/run/php/php-fpm.sock".
  - {call: connect, address: ["*:53", "/run/apache2/**", "/run/systemd/notify"]}
