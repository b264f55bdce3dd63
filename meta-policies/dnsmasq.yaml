# programs: /usr/sbin/dnsmasq
# This policy is for dnsmasq as Debian installs it, serving DNS, DHCP and TFTP.
version: 1
deny: [ptrace, mount, modules]
# List here a dhcp-script and the programs that it runs. The rules below bind them too.
children: []
allow:
  - {call: open, path: ["/etc/dnsmasq*", "/etc/dnsmasq*/**", "/usr/share/dnsmasq*/**", "/usr/share/dns/**"]}
  # Add here any other file that addn-hosts, dhcp-hostsfile or tftp-root names.
  - {call: open, path: ["/etc/hosts*", "/etc/ethers", "/srv/tftp/**"]}
  - {call: open, path: ["/run/dnsmasq/**", "/var/lib/misc/dnsmasq*"], access: [read, write]}
  - {call: open, path: "/var/log/dnsmasq*", access: write}
  # It lists its descriptors to close them, and looks at the network's settings.
  - {call: open, path: ["/proc/self/fd", "/proc/sys/net/**"]}
  - {call: chown, path: "/run/dnsmasq/**"}
  # It asks from random ports, and sends its answers to any client.
  - {call: [bind, connect], address: "*:*"}
  - {call: connect, address: ["/dev/log", "/run/dbus/system_bus_socket"]}
