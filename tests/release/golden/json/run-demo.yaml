steps:
- {name: fetch SmolLM2-135M-DFlash, done: true, download_bytes: 0, disk_bytes: 0}
- {name: fetch HuggingFaceTB/SmolLM2-135M-Instruct, done: false, download_bytes: 1248, disk_bytes: 1248}
- {name: build llama-server, done: false, download_bytes: 79000000, disk_bytes: 330000000}
- {name: convert SmolLM2-135M-DFlash to q8_0, done: false, download_bytes: 0, disk_bytes: 17413840}
- {name: convert HuggingFaceTB/SmolLM2-135M-Instruct to GGUF, done: false, download_bytes: 0, disk_bytes: 1248}
- {name: sweep, done: false, download_bytes: 0, disk_bytes: 0}
lock: /recipes/demo.lock
changes: []
outputs: {}
files: []
failures: []
