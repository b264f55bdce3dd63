version: 1
deny: [ptrace]
