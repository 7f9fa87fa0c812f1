llama-server:
  server: llama-server
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: false
  text: |
    # Not measured on llama.cpp: the sweep ran on ik_llama.cpp, and the best n-max may differ.
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    llama-server -m /models/mtp.gguf --spec-type draft-mtp --spec-draft-n-max 3 -c 4096 -np 1 -t 1
  command: [llama-server, -m, /models/mtp.gguf, --spec-type, draft-mtp, --spec-draft-n-max, '3', -c, '4096', -np, '1', -t,
    '1']
  notes: ['Not measured on llama.cpp: the sweep ran on ik_llama.cpp, and the best n-max may differ.', 'Measured at temperature
      0. Requests that sample, as servers do by default, may gain less.', /models/mtp.gguf is not on this machine.]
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
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: false
  text: |
    # Not measured on llama.cpp: the sweep ran on ik_llama.cpp, and the best n-max may differ.
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    [mtp]
    model = /models/mtp.gguf
    spec-type = draft-mtp
    spec-draft-n-max = 3
    ctx-size = 4096
    parallel = 1
    threads = 1
  command: []
  notes: ['Not measured on llama.cpp: the sweep ran on ik_llama.cpp, and the best n-max may differ.', 'Measured at temperature
      0. Requests that sample, as servers do by default, may gain less.', /models/mtp.gguf is not on this machine.]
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
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    models:
      "mtp":
        cmd: |
          /models/ik/llama-server --port ${PORT}
          -m /models/mtp.gguf
          -c 4096
          -np 1
          -t 1
          --spec-type mtp:n_max=3
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/mtp.gguf is
      not on this machine.]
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
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    /models/ik/llama-server -m /models/mtp.gguf -c 4096 -np 1 -t 1 --spec-type mtp:n_max=3
  command: [/models/ik/llama-server, -m, /models/mtp.gguf, -c, '4096', -np, '1', -t, '1', --spec-type, 'mtp:n_max=3']
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/mtp.gguf is
      not on this machine.]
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
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: false
  text: |
    # Not measured on ExLlamaV3: the sweep ran on ik_llama.cpp, and the best n-max may differ.
    # Measured with, but not carried over: -t 1
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    model:
      max_seq_len: 4096
      cache_size: 4096
      max_batch_size: 1
    draft_model:
      draft_mode: mtp
      draft_num_tokens: 3
  command: []
  notes: ['Not measured on ExLlamaV3: the sweep ran on ik_llama.cpp, and the best n-max may differ.', 'Measured with, but
      not carried over: -t 1', 'Measured at temperature 0. Requests that sample, as servers do by default, may gain less.',
    /models/mtp.gguf is not on this machine.]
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
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: false
  text: |
    # Not measured on Ollama: the sweep ran on ik_llama.cpp, and the best n-max may differ.
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    FROM /models/mtp.gguf
    PARAMETER draft_num_predict 3
    PARAMETER num_ctx 4096
    PARAMETER num_thread 1
  command: []
  notes: ['Not measured on Ollama: the sweep ran on ik_llama.cpp, and the best n-max may differ.', 'Measured at temperature
      0. Requests that sample, as servers do by default, may gain less.', /models/mtp.gguf is not on this machine.]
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
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: false
  text: |
    # Not measured on vLLM: the sweep ran on ik_llama.cpp, and the best n-max may differ.
    # Replace TARGET with the model in a form that vLLM loads.
    # Measured with, but not carried over: -t 1
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    vllm serve TARGET --max-model-len 4096 --speculative-config '{"method": "mtp", "num_speculative_tokens": 3}'
  command: [vllm, serve, TARGET, --max-model-len, '4096', --speculative-config, '{"method": "mtp", "num_speculative_tokens":
      3}']
  notes: ['Not measured on vLLM: the sweep ran on ik_llama.cpp, and the best n-max may differ.', Replace TARGET with the model
      in a form that vLLM loads., 'Measured with, but not carried over: -t 1', 'Measured at temperature 0. Requests that sample,
      as servers do by default, may gain less.', /models/mtp.gguf is not on this machine.]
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
  trial: mtp-3
  method: mtp
  n_max: 3
  name: mtp
  measured: false
  text: |
    # Not measured on SGLang: the sweep ran on ik_llama.cpp, and the best n-max may differ.
    # Replace TARGET with the model in a form that SGLang loads.
    # Measured with, but not carried over: -t 1
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    python -m sglang.launch_server --model-path TARGET --context-length 4096 --speculative-algorithm NEXTN --speculative-num-steps 3 --speculative-eagle-topk 1 --speculative-num-draft-tokens 4
  command: [python, -m, sglang.launch_server, --model-path, TARGET, --context-length, '4096', --speculative-algorithm, NEXTN,
    --speculative-num-steps, '3', --speculative-eagle-topk, '1', --speculative-num-draft-tokens, '4']
  notes: ['Not measured on SGLang: the sweep ran on ik_llama.cpp, and the best n-max may differ.', Replace TARGET with the
      model in a form that SGLang loads., 'Measured with, but not carried over: -t 1', 'Measured at temperature 0. Requests
      that sample, as servers do by default, may gain less.', /models/mtp.gguf is not on this machine.]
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
  name: mtp
  measured: false
  text: |
    # Not measured on llama.cpp: the sweep ran on ik_llama.cpp, and the best n-max may differ.
    llama-server -m /models/mtp.gguf -c 4096 -np 1 -t 1
  command: [llama-server, -m, /models/mtp.gguf, -c, '4096', -np, '1', -t, '1']
  notes: ['Not measured on llama.cpp: the sweep ran on ik_llama.cpp, and the best n-max may differ.', 'The verdict is inconclusive,
      so these settings don''t draft. For the best that does, add: --trial mtp-3', /models/mtp.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
