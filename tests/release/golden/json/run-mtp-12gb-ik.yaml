steps:
- {name: fetch unsloth/Qwen3.6-35B-A3B-MTP-GGUF/model-UD-IQ4_XS.gguf, done: false, download_bytes: 27321024, disk_bytes: 27321024}
- {name: build llama-server, done: false, download_bytes: 79000000, disk_bytes: 330000000}
- {name: sweep, done: false, download_bytes: 0, disk_bytes: 0}
lock: /recipes/mtp-12gb-ik.lock
changes: []
outputs: {}
files: []
failures: []
