llama-server:
  server: llama-server
  trial: dflash-2
  method: dflash
  n_max: 2
  name: SmolLM2-135M-Instruct
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    /opt/llama-server -m /cache/1/SmolLM2-135M-Instruct-F16.gguf -md /cache/2/demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 2 -c 4096 -np 1 -t 1 --spec-draft-p-min 0
  command: [/opt/llama-server, -m, /cache/1/SmolLM2-135M-Instruct-F16.gguf, -md, /cache/2/demo-Q8_0.gguf, --spec-type, draft-dflash,
    --spec-draft-n-max, '2', -c, '4096', -np, '1', -t, '1', --spec-draft-p-min, '0']
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /cache/1/SmolLM2-135M-Instruct-F16.gguf
      is not on this machine., /cache/2/demo-Q8_0.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
router-ini:
  server: router-ini
  trial: dflash-2
  method: dflash
  n_max: 2
  name: SmolLM2-135M-Instruct
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    [SmolLM2-135M-Instruct]
    model = /cache/1/SmolLM2-135M-Instruct-F16.gguf
    spec-draft-model = /cache/2/demo-Q8_0.gguf
    spec-type = draft-dflash
    spec-draft-n-max = 2
    ctx-size = 4096
    parallel = 1
    threads = 1
    spec-draft-p-min = 0
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /cache/1/SmolLM2-135M-Instruct-F16.gguf
      is not on this machine., /cache/2/demo-Q8_0.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
llama-swap:
  server: llama-swap
  trial: dflash-2
  method: dflash
  n_max: 2
  name: SmolLM2-135M-Instruct
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    models:
      "SmolLM2-135M-Instruct":
        cmd: |
          /opt/llama-server --port ${PORT}
          -m /cache/1/SmolLM2-135M-Instruct-F16.gguf
          -md /cache/2/demo-Q8_0.gguf
          --spec-type draft-dflash
          --spec-draft-n-max 2
          -c 4096
          -np 1
          -t 1
          --spec-draft-p-min 0
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /cache/1/SmolLM2-135M-Instruct-F16.gguf
      is not on this machine., /cache/2/demo-Q8_0.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
ik:
  server: ik
  trial: dflash-2
  method: dflash
  n_max: 2
  name: SmolLM2-135M-Instruct
  measured: false
  text: |
    # Not measured on ik_llama.cpp: the sweep ran on llama.cpp, and the best n-max may differ.
    # First rewrite the drafter for ik_llama.cpp, and name that file below: specdec repair /cache/2/demo-Q8_0.gguf --target /cache/1/SmolLM2-135M-Instruct-F16.gguf --for ik_llama.cpp
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    llama-server -m /cache/1/SmolLM2-135M-Instruct-F16.gguf -md /cache/2/demo-Q8_0.gguf --spec-type dflash:n_max=2,p_min=0 -c 4096 -np 1 -t 1
  command: [llama-server, -m, /cache/1/SmolLM2-135M-Instruct-F16.gguf, -md, /cache/2/demo-Q8_0.gguf, --spec-type, 'dflash:n_max=2,p_min=0',
    -c, '4096', -np, '1', -t, '1']
  notes: ['Not measured on ik_llama.cpp: the sweep ran on llama.cpp, and the best n-max may differ.', 'First rewrite the drafter
      for ik_llama.cpp, and name that file below: specdec repair /cache/2/demo-Q8_0.gguf --target /cache/1/SmolLM2-135M-Instruct-F16.gguf
      --for ik_llama.cpp', 'Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /cache/1/SmolLM2-135M-Instruct-F16.gguf
      is not on this machine., /cache/2/demo-Q8_0.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
tabbyapi: {exit_code: 1, message: TabbyAPI can't express --spec-draft-p-min 0}
ollama: {exit_code: 1, message: Ollama can't express --spec-draft-p-min 0}
vllm: {exit_code: 1, message: vLLM can't express --spec-draft-p-min 0}
sglang: {exit_code: 1, message: SGLang can't express --spec-draft-p-min 0}
recommended:
  server: llama-server
  trial: none
  method: none
  n_max: 0
  name: SmolLM2-135M-Instruct
  measured: true
  text: |
    /opt/llama-server -m /cache/1/SmolLM2-135M-Instruct-F16.gguf -c 4096 -np 1 -t 1
  command: [/opt/llama-server, -m, /cache/1/SmolLM2-135M-Instruct-F16.gguf, -c, '4096', -np, '1', -t, '1']
  notes: ['The verdict is inconclusive, so these settings don''t draft. For the best that does, add: --trial dflash-2', /cache/1/SmolLM2-135M-Instruct-F16.gguf
      is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
