version: 1
checks:
  - {check: yara, rules: mail_drop.yar, when: close, path: "/**/tmp/*"}
