name: demo-exl3
reference: /models/demo-exl3
role: drafter
format: exl3
architecture: DFlashDraftModel
size_bytes: 4584937
bits: 4.0
hidden_size: 768
layers: 2
vocab_size: 49152
has_tokenizer: false
damage: []
details:
  method: dflash
  dialect: dflash
  loads_in: [exllamav3]
  parameters: 9048832
  tensor_types: {EXL3: 15, F16: 6, BF16: 4}
  block_size: 16
  longest_draft: 15
  target_layer_ids: [1, 10, 19, 27]
  target_layers: 30
  tap_shift: 0
  mask_token_id: 16
  draft_vocab_size: 49152
  rope_base: 100000.0
  rope_scaling: default
  sliding_window: null
  sliding_layers: []
  causal_layers: []
  self_contained: false
  provenance: {}
