steps:
- {name: fetch z-lab/Qwen3-4B-DFlash-b16, done: false, download_bytes: 12691168, disk_bytes: 12691168}
- {name: fetch Qwen/Qwen3-4B, done: true, download_bytes: 0, disk_bytes: 0}
- {name: convert z-lab/Qwen3-4B-DFlash-b16 to q8_0, done: false, download_bytes: 0, disk_bytes: 17413840}
lock: /recipes/qwen3-4b.lock
changes: []
outputs: {}
files: []
failures: []
