output: /models/new.gguf
format: gguf
quant: q8_0
size_bytes: 8522912
verification:
  drafter: demo
  target: smol
  verdict: not ruled out
  findings:
  - {check: vocabulary, severity: unchecked, message: 'Only the vocabulary''s size was compared: the drafter has no tokenizer
      and names no target.', fix: A sweep's acceptance rate shows whether the pair works.}
  - {check: identity, severity: note, message: smol has the right shape; that does not prove it is the model that the drafter
      was trained for., fix: Measure the pair with specdec sweep.}
  engine: llama.cpp
  dialect: dflash
  loads_in: [llama.cpp, ik_llama.cpp]
  files: []
  compatible: true
  complete: false
bits: null
tap_shift: null
