version: 1
protect: [function-pointers]
