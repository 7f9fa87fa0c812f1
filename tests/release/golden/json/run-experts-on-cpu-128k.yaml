steps:
- {name: fetch z-lab/Qwen3.6-35B-A3B-DFlash, done: false, download_bytes: 12691168, disk_bytes: 12691168}
- {name: fetch Qwen/Qwen3.6-35B-A3B, done: true, download_bytes: 0, disk_bytes: 0}
- {name: fetch unsloth/Qwen3.6-35B-A3B-MTP-GGUF/model-UD-Q4_K_M.gguf, done: false, download_bytes: 27321024, disk_bytes: 27321024}
- {name: build llama-server, done: false, download_bytes: 79000000, disk_bytes: 330000000}
- {name: convert z-lab/Qwen3.6-35B-A3B-DFlash to q8_0, done: false, download_bytes: 0, disk_bytes: 17413840}
- {name: sweep, done: false, download_bytes: 0, disk_bytes: 0}
lock: /recipes/experts-on-cpu-128k.lock
changes: []
outputs: {}
files: []
failures: []
