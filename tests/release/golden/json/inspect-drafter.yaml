name: demo
reference: /models/demo
role: drafter
format: safetensors
architecture: DFlashDraftModel
size_bytes: 12691168
bits: null
hidden_size: 576
layers: 2
vocab_size: 49152
has_tokenizer: false
damage: []
details:
  method: dflash
  dialect: dflash
  loads_in: [llama.cpp, ik_llama.cpp]
  parameters: 6344320
  tensor_types: {BF16: 25}
  block_size: 16
  longest_draft: 15
  target_layer_ids: [1, 10, 19, 27]
  target_layers: 30
  tap_shift: null
  mask_token_id: 16
  draft_vocab_size: 49152
  rope_base: 100000.0
  rope_scaling: default
  sliding_window: null
  sliding_layers: []
  causal_layers: []
  self_contained: false
  provenance: {}
