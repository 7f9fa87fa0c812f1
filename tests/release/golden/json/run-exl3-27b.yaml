steps:
- {name: fetch z-lab/Qwen3.6-27B-DFlash, done: false, download_bytes: 12691168, disk_bytes: 12691168}
- {name: fetch Qwen/Qwen3.6-27B, done: true, download_bytes: 0, disk_bytes: 0}
- {name: fetch Qwen3.6-27B-exl3-3.5bpw, done: true, download_bytes: 0, disk_bytes: 0}
- {name: convert z-lab/Qwen3.6-27B-DFlash to exl3, done: false, download_bytes: 0, disk_bytes: 10276480}
- {name: sweep, done: false, download_bytes: 0, disk_bytes: 0}
lock: /recipes/exl3-27b.lock
changes: []
outputs: {}
files: []
failures: []
