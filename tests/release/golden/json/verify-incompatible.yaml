drafter: demo
target: wide
verdict: incompatible
findings:
- {check: hidden-size, severity: error, message: 'The drafter was trained for another model: it reads hidden states of size
    576; wide has 768.', fix: 'Use the model that the drafter was trained for as the target, or a drafter made for wide.'}
- {check: vocabulary, severity: unchecked, message: 'Only the vocabulary''s size was compared: the drafter has no tokenizer
    and names no target.', fix: A sweep's acceptance rate shows whether the pair works.}
engine: llama.cpp
dialect: dflash
loads_in: [llama.cpp, ik_llama.cpp]
files: []
compatible: false
complete: false
