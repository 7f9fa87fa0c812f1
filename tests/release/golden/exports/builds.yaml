llama-server:
  server: llama-server
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: true
  text: |
    /models/new/llama-server -m /models/mtp.gguf -c 4096 -np 1 -t 1
  command: [/models/new/llama-server, -m, /models/mtp.gguf, -c, '4096', -np, '1', -t, '1']
  notes: [/models/mtp.gguf is not on this machine.]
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
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: true
  text: |
    [mtp]
    model = /models/mtp.gguf
    ctx-size = 4096
    parallel = 1
    threads = 1
  command: []
  notes: [/models/mtp.gguf is not on this machine.]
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
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: true
  text: |
    models:
      "mtp":
        cmd: |
          /models/new/llama-server --port ${PORT}
          -m /models/mtp.gguf
          -c 4096
          -np 1
          -t 1
  command: []
  notes: [/models/mtp.gguf is not on this machine.]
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
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: false
  text: |
    # Not measured on ik_llama.cpp: the sweep ran on llama.cpp, and the best n-max may differ.
    llama-server -m /models/mtp.gguf -c 4096 -np 1 -t 1
  command: [llama-server, -m, /models/mtp.gguf, -c, '4096', -np, '1', -t, '1']
  notes: ['Not measured on ik_llama.cpp: the sweep ran on llama.cpp, and the best n-max may differ.', /models/mtp.gguf is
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
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: false
  text: |
    # Not measured on ExLlamaV3: the sweep ran on llama.cpp, and the best n-max may differ.
    # Measured with, but not carried over: -t 1
    model:
      max_seq_len: 4096
      cache_size: 4096
      max_batch_size: 1
    draft_model:
      draft_mode: disabled
  command: []
  notes: ['Not measured on ExLlamaV3: the sweep ran on llama.cpp, and the best n-max may differ.', 'Measured with, but not
      carried over: -t 1', /models/mtp.gguf is not on this machine.]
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
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: false
  text: |
    # Not measured on Ollama: the sweep ran on llama.cpp, and the best n-max may differ.
    FROM /models/mtp.gguf
    PARAMETER draft_num_predict 0
    PARAMETER num_ctx 4096
    PARAMETER num_thread 1
  command: []
  notes: ['Not measured on Ollama: the sweep ran on llama.cpp, and the best n-max may differ.', /models/mtp.gguf is not on
      this machine.]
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
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: false
  text: |
    # Not measured on vLLM: the sweep ran on llama.cpp, and the best n-max may differ.
    # Replace TARGET with the model in a form that vLLM loads.
    # Measured with, but not carried over: -t 1
    vllm serve TARGET --max-model-len 4096
  command: [vllm, serve, TARGET, --max-model-len, '4096']
  notes: ['Not measured on vLLM: the sweep ran on llama.cpp, and the best n-max may differ.', Replace TARGET with the model
      in a form that vLLM loads., 'Measured with, but not carried over: -t 1', /models/mtp.gguf is not on this machine.]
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
  trial: /models/new/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: false
  text: |
    # Not measured on SGLang: the sweep ran on llama.cpp, and the best n-max may differ.
    # Replace TARGET with the model in a form that SGLang loads.
    # Measured with, but not carried over: -t 1
    python -m sglang.launch_server --model-path TARGET --context-length 4096
  command: [python, -m, sglang.launch_server, --model-path, TARGET, --context-length, '4096']
  notes: ['Not measured on SGLang: the sweep ran on llama.cpp, and the best n-max may differ.', Replace TARGET with the model
      in a form that SGLang loads., 'Measured with, but not carried over: -t 1', /models/mtp.gguf is not on this machine.]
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
  trial: /models/old/llama-server
  method: none
  n_max: 0
  name: mtp
  measured: true
  text: |
    /models/old/llama-server -m /models/mtp.gguf -c 4096 -np 1 -t 1
  command: [/models/old/llama-server, -m, /models/mtp.gguf, -c, '4096', -np, '1', -t, '1']
  notes: [/models/mtp.gguf is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
