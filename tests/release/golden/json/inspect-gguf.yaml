name: demo.gguf
reference: /models/demo.gguf
role: drafter
format: gguf
architecture: dflash
size_bytes: 8522912
bits: null
hidden_size: 576
layers: 2
vocab_size: 49152
has_tokenizer: true
damage: []
details:
  method: dflash
  dialect: llama.cpp
  loads_in: [llama.cpp]
  parameters: 6344320
  tensor_types: {Q8_0: 15, F32: 10}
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
  provenance: {drafter: 'content:834763263b1aeb92', converter: '2', target: 'content:1f406c42657c3d06', options: quant=q8_0
      causal=none engine=llama.cpp, target_depth: '30'}
