steps:
- {name: fetch HuggingFaceTB/SmolLM2-135M-Instruct, done: false, download_bytes: 1248, disk_bytes: 1248}
- {name: convert HuggingFaceTB/SmolLM2-135M-Instruct to GGUF, done: false, download_bytes: 0, disk_bytes: 1248}
- {name: sweep, done: false, download_bytes: 0, disk_bytes: 0}
lock: /recipes/two-engine-versions.lock
changes: []
outputs: {}
files: []
failures: []
