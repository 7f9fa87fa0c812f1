llama-server:
  server: llama-server
  trial: dflash-4
  method: dflash
  n_max: 4
  name: smol
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    /models/old/llama-server -m /models/smol.gguf -md /cache/1/demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 4 -c 4096 -np 1 -t 1
  command: [/models/old/llama-server, -m, /models/smol.gguf, -md, /cache/1/demo-Q8_0.gguf, --spec-type, draft-dflash, --spec-draft-n-max,
    '4', -c, '4096', -np, '1', -t, '1']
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
  trial: dflash-4
  method: dflash
  n_max: 4
  name: smol
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    [smol]
    model = /models/smol.gguf
    spec-draft-model = /cache/1/demo-Q8_0.gguf
    spec-type = draft-dflash
    spec-draft-n-max = 4
    ctx-size = 4096
    parallel = 1
    threads = 1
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
  trial: dflash-4
  method: dflash
  n_max: 4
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
          --spec-draft-n-max 4
          -c 4096
          -np 1
          -t 1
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
  trial: dflash-4
  method: dflash
  n_max: 4
  name: smol
  measured: false
  text: |
    # Not measured on ik_llama.cpp: the sweep ran on llama.cpp, and the best n-max may differ.
    # First rewrite the drafter for ik_llama.cpp, and name that file below: specdec repair /cache/1/demo-Q8_0.gguf --target /models/smol.gguf --for ik_llama.cpp
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    llama-server -m /models/smol.gguf -md /cache/1/demo-Q8_0.gguf --spec-type dflash:n_max=4 -c 4096 -np 1 -t 1
  command: [llama-server, -m, /models/smol.gguf, -md, /cache/1/demo-Q8_0.gguf, --spec-type, 'dflash:n_max=4', -c, '4096',
    -np, '1', -t, '1']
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
tabbyapi:
  server: tabbyapi
  trial: dflash-4
  method: dflash
  n_max: 4
  name: smol
  measured: false
  text: |
    # Not measured on ExLlamaV3: the sweep ran on llama.cpp, and the best n-max may differ.
    # Make the drafter with `specdec convert --to exl3`, as demo-exl3 in TabbyAPI's models folder.
    # Measured with, but not carried over: -t 1
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    model:
      max_seq_len: 4096
      cache_size: 4096
      max_batch_size: 1
    draft_model:
      draft_mode: model
      draft_model_dir: models
      draft_model_name: demo-exl3
      draft_num_tokens: 4
  command: []
  notes: ['Not measured on ExLlamaV3: the sweep ran on llama.cpp, and the best n-max may differ.', 'Make the drafter with
      `specdec convert --to exl3`, as demo-exl3 in TabbyAPI''s models folder.', 'Measured with, but not carried over: -t 1',
    'Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is not
      on this machine., /cache/1/demo-Q8_0.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
ollama:
  server: ollama
  trial: dflash-4
  method: dflash
  n_max: 4
  name: smol
  measured: false
  text: |
    # Not measured on Ollama: the sweep ran on llama.cpp, and the best n-max may differ.
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    FROM /models/smol.gguf
    DRAFT /cache/1/demo-Q8_0.gguf
    PARAMETER draft_num_predict 4
    PARAMETER num_ctx 4096
    PARAMETER num_thread 1
  command: []
  notes: ['Not measured on Ollama: the sweep ran on llama.cpp, and the best n-max may differ.', 'Measured at temperature 0.
      Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is not on this machine., /cache/1/demo-Q8_0.gguf
      is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
vllm:
  server: vllm
  trial: dflash-4
  method: dflash
  n_max: 4
  name: smol
  measured: false
  text: |
    # Not measured on vLLM: the sweep ran on llama.cpp, and the best n-max may differ.
    # Replace TARGET with the model in a form that vLLM loads.
    # Measured with, but not carried over: -t 1
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    vllm serve TARGET --max-model-len 4096 --speculative-config '{"method": "dflash", "model": "/models/demo", "num_speculative_tokens": 4}'
  command: [vllm, serve, TARGET, --max-model-len, '4096', --speculative-config, '{"method": "dflash", "model": "/models/demo",
      "num_speculative_tokens": 4}']
  notes: ['Not measured on vLLM: the sweep ran on llama.cpp, and the best n-max may differ.', Replace TARGET with the model
      in a form that vLLM loads., 'Measured with, but not carried over: -t 1', 'Measured at temperature 0. Requests that sample,
      as servers do by default, may gain less.', /models/smol.gguf is not on this machine., /cache/1/demo-Q8_0.gguf is not
      on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
sglang:
  server: sglang
  trial: dflash-4
  method: dflash
  n_max: 4
  name: smol
  measured: false
  text: |
    # Not measured on SGLang: the sweep ran on llama.cpp, and the best n-max may differ.
    # Replace TARGET with the model in a form that SGLang loads.
    # Measured with, but not carried over: -t 1
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    python -m sglang.launch_server --model-path TARGET --context-length 4096 --speculative-algorithm DFLASH --speculative-draft-model-path /models/demo --speculative-num-draft-tokens 5
  command: [python, -m, sglang.launch_server, --model-path, TARGET, --context-length, '4096', --speculative-algorithm, DFLASH,
    --speculative-draft-model-path, /models/demo, --speculative-num-draft-tokens, '5']
  notes: ['Not measured on SGLang: the sweep ran on llama.cpp, and the best n-max may differ.', Replace TARGET with the model
      in a form that SGLang loads., 'Measured with, but not carried over: -t 1', 'Measured at temperature 0. Requests that
      sample, as servers do by default, may gain less.', /models/smol.gguf is not on this machine., /cache/1/demo-Q8_0.gguf
      is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
recommended:
  server: llama-server
  trial: none
  method: none
  n_max: 0
  name: smol
  measured: true
  text: |
    /models/old/llama-server -m /models/smol.gguf -c 4096 -np 1 -t 1
  command: [/models/old/llama-server, -m, /models/smol.gguf, -c, '4096', -np, '1', -t, '1']
  notes: ['The verdict is inconclusive, so these settings don''t draft. For the best that does, add: --trial dflash-2', /models/smol.gguf
      is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
