drafter:
  name: demo
  reference: /models/demo
  commit: null
  format: safetensors
  files: [/models/demo/config.json, /models/demo/model.safetensors]
target:
  name: smol
  reference: /models/smol
  commit: null
  format: safetensors
  files: [/models/smol/config.json, /models/smol/tokenizer.json, /models/smol/tokenizer_config.json]
target_found_by: null
