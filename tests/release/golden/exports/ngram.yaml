llama-server:
  server: llama-server
  trial: ngram-3
  method: ngram
  n_max: 3
  name: smol
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    /models/old/llama-server -m /models/smol.gguf --spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 3 -c 4096 -np 1 -t 1
  command: [/models/old/llama-server, -m, /models/smol.gguf, --spec-type, ngram-simple, --spec-ngram-simple-size-n, '3', --spec-ngram-simple-size-m,
    '3', -c, '4096', -np, '1', -t, '1']
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is
      not on this machine.]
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
  trial: ngram-3
  method: ngram
  n_max: 3
  name: smol
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    [smol]
    model = /models/smol.gguf
    spec-type = ngram-simple
    spec-ngram-simple-size-n = 3
    spec-ngram-simple-size-m = 3
    ctx-size = 4096
    parallel = 1
    threads = 1
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is
      not on this machine.]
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
  trial: ngram-3
  method: ngram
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
          --spec-type ngram-simple
          --spec-ngram-simple-size-n 3
          --spec-ngram-simple-size-m 3
          -c 4096
          -np 1
          -t 1
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/smol.gguf is
      not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
ik: {exit_code: 1, message: ik_llama.cpp can't express drafting by ngram as llama.cpp does it}
tabbyapi: {exit_code: 1, message: TabbyAPI can't express drafting by ngram as llama.cpp does it}
ollama: {exit_code: 1, message: Ollama can't express drafting by ngram as llama.cpp does it}
vllm: {exit_code: 1, message: vLLM can't express drafting by ngram as llama.cpp does it}
sglang: {exit_code: 1, message: SGLang can't express drafting by ngram as llama.cpp does it}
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
  notes: ['The verdict is inconclusive, so these settings don''t draft. For the best that does, add: --trial ngram-3', /models/smol.gguf
      is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
