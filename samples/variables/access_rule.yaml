version: 1
protect: [server.rule.deny]
