output: /models/new-exl3
format: exl3
quant: 4bpw
size_bytes: 4584937
verification:
  drafter: wide-drafter
  target: wide
  verdict: not ruled out
  findings:
  - {check: vocabulary, severity: unchecked, message: 'Only the vocabulary''s size was compared: the drafter has no tokenizer
      and names no target.', fix: A sweep's acceptance rate shows whether the pair works.}
  - {check: tap-shift, severity: warning, message: 'tap_shift is pinned to 1, where the authors'' code means 0. Few checkpoints
      draft better that way.', fix: Set "tap_shift" under "dflash_config" in its config.json; specdec sweep measures 0 and
      1 when it is unset.}
  - {check: identity, severity: note, message: wide has the right shape; that does not prove it is the model that the drafter
      was trained for., fix: Measure the pair with specdec sweep.}
  engine: exllamav3
  dialect: dflash
  loads_in: [llama.cpp, ik_llama.cpp, exllamav3]
  files: []
  compatible: true
  complete: false
bits: 4.0
tap_shift: 1
