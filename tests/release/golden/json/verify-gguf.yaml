drafter: demo.gguf
target: smol
verdict: not ruled out
findings:
- {check: identity, severity: note, message: smol has the right shape; that does not prove it is the model that the drafter
    was trained for., fix: Measure the pair with specdec sweep.}
engine: llama.cpp
dialect: llama.cpp
loads_in: [llama.cpp]
files: []
compatible: true
complete: true
