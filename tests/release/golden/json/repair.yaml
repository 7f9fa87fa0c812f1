output: /models/mended.gguf
engine: llama.cpp
size_bytes: 8522688
changes: ['dialect: dflash-draft → llama.cpp', 'dflash.target_layer_ids = [1, 10, 19, 27] → target_layers = [2, 11, 20, 28]
    (the same layers)', tensor dflash_hidden_norm → enc.output_norm, tensor dflash_fc → fc, tensor post_attention_norm → ffn_norm]
verification:
  drafter: mended.gguf
  target: smol
  verdict: not ruled out
  findings:
  - {check: depth, severity: unchecked, message: The drafter does not record how many layers its target has., fix: Add --source
      with the safetensors drafter that the file was made from.}
  - {check: source, severity: unchecked, message: 'Without the original drafter, its layer ids, mask token, rope and sliding
      window can''t be confirmed.', fix: Add --source with the safetensors drafter that the file was made from.}
  - {check: identity, severity: note, message: smol has the right shape; that does not prove it is the model that the drafter
      was trained for., fix: Measure the pair with specdec sweep.}
  engine: llama.cpp
  dialect: llama.cpp
  loads_in: [llama.cpp]
  files: []
  compatible: true
  complete: false
