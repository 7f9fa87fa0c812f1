drafter: with-card
target: HuggingFaceTB/SmolLM2-135M-Instruct
verdict: matched
findings: []
engine: llama.cpp
dialect: dflash
loads_in: [llama.cpp, ik_llama.cpp]
files: []
compatible: true
complete: true
