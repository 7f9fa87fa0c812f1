drafter: demo-exl3
target: smol
verdict: incompatible
findings:
- {check: hidden-size, severity: error, message: 'The drafter was trained for another model: it reads hidden states of size
    768; smol has 576.', fix: 'Use the model that the drafter was trained for as the target, or a drafter made for smol.'}
- {check: vocabulary, severity: unchecked, message: 'Only the vocabulary''s size was compared: the drafter has no tokenizer
    and names no target.', fix: A sweep's acceptance rate shows whether the pair works.}
engine: exllamav3
dialect: dflash
loads_in: [exllamav3]
files: []
compatible: false
complete: false
