llama-server: {exit_code: 1, message: 'llama.cpp loads GGUF files, and this result was not measured with any'}
router-ini: {exit_code: 1, message: 'llama.cpp loads GGUF files, and this result was not measured with any'}
llama-swap: {exit_code: 1, message: 'llama.cpp loads GGUF files, and this result was not measured with any'}
ik: {exit_code: 1, message: 'ik_llama.cpp loads GGUF files, and this result was not measured with any'}
tabbyapi:
  server: tabbyapi
  trial: dflash-shift1-4
  method: dflash
  n_max: 4
  name: wide
  measured: true
  text: |
    # Measured at temperature 0. Requests that sample, as servers do by default, may gain less.
    model:
      model_dir: /models
      model_name: wide
      max_seq_len: 4096
      cache_size: 4096
      max_batch_size: 1
    draft_model:
      draft_mode: model
      draft_model_dir: /cache/2
      draft_model_name: drafter-exl3-4bpw
      draft_num_tokens: 4
  command: []
  notes: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', /models/wide is not
      on this machine., /cache/2/drafter-exl3-4bpw is not on this machine.]
  kept: {}
  into: null
  diff: ''
  backup: null
  warnings: []
  verdict: null
  proof: ''
  dry_run: false
ollama: {exit_code: 1, message: 'Ollama loads GGUF files, and this result was not measured with any'}
vllm: {exit_code: 1, message: vLLM can't express --tap-shift 1}
sglang: {exit_code: 1, message: SGLang can't express --tap-shift 1}
recommended: {exit_code: 1, message: 'llama.cpp loads GGUF files, and this result was not measured with any'}
