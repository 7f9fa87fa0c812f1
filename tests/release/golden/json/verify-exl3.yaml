drafter: demo-exl3
target: wide
verdict: not ruled out
findings:
- {check: vocabulary, severity: unchecked, message: 'Only the vocabulary''s size was compared: the drafter has no tokenizer
    and names no target.', fix: A sweep's acceptance rate shows whether the pair works.}
- {check: identity, severity: note, message: wide has the right shape; that does not prove it is the model that the drafter
    was trained for., fix: Measure the pair with specdec sweep.}
engine: exllamav3
dialect: dflash
loads_in: [exllamav3]
files: []
compatible: true
complete: false
