version: 1
protect: [saved_uid]
