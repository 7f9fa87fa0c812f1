llama-server:
  server: llama-server
  trial: dflash-3,p-min=0.1
  method: dflash
  n_max: 3
  name: smol
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    /models/old/llama-server -m /models/smol.gguf -md /cache/1/demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 3 -c 4096 -np 1 -t 1 --spec-draft-p-min 0.1 --cache-type-k q8_0 --cache-type-v q8_0
  command: [/models/old/llama-server, -m, /models/smol.gguf, -md, /cache/1/demo-Q8_0.gguf, --spec-type, draft-dflash, --spec-draft-n-max,
    '3', -c, '4096', -np, '1', -t, '1', --spec-draft-p-min, '0.1', --cache-type-k, q8_0, --cache-type-v, q8_0]
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is
      not on this machine., /cache/1/demo-Q8_0.gguf is not on this machine.]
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
  trial: dflash-3,p-min=0.1
  method: dflash
  n_max: 3
  name: smol
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    [smol]
    model = /models/smol.gguf
    spec-draft-model = /cache/1/demo-Q8_0.gguf
    spec-type = draft-dflash
    spec-draft-n-max = 3
    ctx-size = 4096
    parallel = 1
    threads = 1
    spec-draft-p-min = 0.1
    cache-type-k = q8_0
    cache-type-v = q8_0
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is
      not on this machine., /cache/1/demo-Q8_0.gguf is not on this machine.]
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
  trial: dflash-3,p-min=0.1
  method: dflash
  n_max: 3
  name: smol
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    models:
      "smol":
        cmd: |
          /models/old/llama-server --port ${PORT}
          -m /models/smol.gguf
          -md /cache/1/demo-Q8_0.gguf
          --spec-type draft-dflash
          --spec-draft-n-max 3
          -c 4096
          -np 1
          -t 1
          --spec-draft-p-min 0.1
          --cache-type-k q8_0
          --cache-type-v q8_0
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is
      not on this machine., /cache/1/demo-Q8_0.gguf is not on this machine.]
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
  trial: dflash-3,p-min=0.1
  method: dflash
  n_max: 3
  name: smol
  measured: false
  text: |
    # Not measured on ik_llama.cpp: the sweep ran on llama.cpp, and the best n-max may differ.
    # First rewrite the drafter for ik_llama.cpp, and name that file below: specdec repair /cache/1/demo-Q8_0.gguf --target /models/smol.gguf --for ik_llama.cpp
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    llama-server -m /models/smol.gguf -md /cache/1/demo-Q8_0.gguf --spec-type dflash:n_max=3,p_min=0.1 -c 4096 -np 1 -t 1 -ctk q8_0 -ctv q8_0
  command: [llama-server, -m, /models/smol.gguf, -md, /cache/1/demo-Q8_0.gguf, --spec-type, 'dflash:n_max=3,p_min=0.1', -c,
    '4096', -np, '1', -t, '1', -ctk, q8_0, -ctv, q8_0]
  notes: ['Not measured on ik_llama.cpp: the sweep ran on llama.cpp, and the best n-max may differ.', 'First rewrite the drafter
      for ik_llama.cpp, and name that file below: specdec repair /cache/1/demo-Q8_0.gguf --target /models/smol.gguf --for
      ik_llama.cpp', 'Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf
      is not on this machine., /cache/1/demo-Q8_0.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
tabbyapi: {exit_code: 1, message: TabbyAPI can't express --spec-draft-p-min 0.1}
ollama: {exit_code: 1, message: Ollama can't express --spec-draft-p-min 0.1}
vllm: {exit_code: 1, message: vLLM can't express --spec-draft-p-min 0.1}
sglang: {exit_code: 1, message: SGLang can't express --spec-draft-p-min 0.1}
recommended:
  server: llama-server
  trial: none
  method: none
  n_max: 0
  name: smol
  measured: true
  text: |
    /models/old/llama-server -m /models/smol.gguf -c 4096 -np 1 -t 1 --cache-type-k q8_0 --cache-type-v q8_0
  command: [/models/old/llama-server, -m, /models/smol.gguf, -c, '4096', -np, '1', -t, '1', --cache-type-k, q8_0, --cache-type-v,
    q8_0]
  notes: ['The verdict is inconclusive, so these settings don''t draft. For the best that does, add: --trial dflash-3,p-min=0',
    /models/smol.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
