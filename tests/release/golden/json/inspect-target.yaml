name: smol
reference: /models/smol
role: target
format: safetensors
architecture: LlamaForCausalLM
size_bytes: 0
bits: null
hidden_size: 576
layers: 30
vocab_size: 49152
has_tokenizer: true
damage: []
details: {has_mtp: false, experts: 0, uses_mrope: false}
