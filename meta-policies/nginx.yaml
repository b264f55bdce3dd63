# programs: /usr/sbin/nginx
# This policy is for nginx as Debian installs it, serving files on the standard ports.
version: 1
require:
  open: [path]
  connect: [address]
  bind: [address]
deny: [ptrace, mount, modules]
# It executes only itself, which an upgrade of the package asks for.
children: []
# Every installed module is allowed. To allow fewer, list them under `libraries`.
allow:
  - {call: open, path: ["/etc/nginx/**", "/usr/share/nginx/**", "/var/www/**"]}
  # OpenSSL's configuration and certificates. Add the server's own key if it is kept elsewhere.
  - {call: open, path: ["/etc/ssl/openssl.cnf", "/etc/ssl/certs/**", "/usr/share/ca-certificates/**"]}
  - {call: open, path: "/var/log/nginx/**", access: write}
  # Large requests and answers are buffered in /var/lib/nginx.
  - {call: open, path: ["/var/lib/nginx/**", "/var/cache/nginx/**"], access: [read, write]}
  - {call: open, path: ["/run/nginx.pid", "/run/nginx.pid.oldbin"], access: [read, write]}
  - {call: bind, address: ["*:80", "*:443"]}
  # List here the upstream servers, such as "127.0.0.1:9000" or "/run/php/php-fpm.sock".
  - {call: connect, address: "*:53"}
