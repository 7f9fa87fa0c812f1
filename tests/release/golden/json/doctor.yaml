specdec: {}
cache: {}
hardware:
  system: {}
  cpu: {}
  cpu_threads: {}
  cpu_max_clock_mhz: {}
  cpu_governor: {}
  memory_bytes: {}
  gpus: {}
engines:
  path: {}
  origin: {}
  name: {}
  version: {}
  devices: {}
  supports_dflash: {}
  methods: {}
packages:
  torch: {}
  transformers: {}
  sentencepiece: {}
  exllamav3: {}
  llama-cpp-python: {}
findings: {}
