folder: {}
kinds:
  name: {}
  holds: {}
  size_bytes: {}
freed_bytes: {}
