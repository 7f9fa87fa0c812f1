drafter: fork.gguf
target: smol
verdict: incompatible
findings:
- {check: depth, severity: unchecked, message: The drafter does not record how many layers its target has., fix: Add --source
    with the safetensors drafter that the file was made from.}
- {check: dialect, severity: error, message: 'The file is in the dflash-draft dialect, for ik_llama.cpp, buun-llama-cpp, beellama.cpp:
    llama.cpp will refuse to load it.', fix: 'Run: specdec repair /models/fork.gguf --target /models/smol -o ./fork-repaired.gguf'}
- {check: source, severity: unchecked, message: 'Without the original drafter, its layer ids, mask token, rope and sliding
    window can''t be confirmed.', fix: Add --source with the safetensors drafter that the file was made from.}
engine: llama.cpp
dialect: dflash-draft
loads_in: [ik_llama.cpp, buun-llama-cpp, beellama.cpp]
files: []
compatible: false
complete: false
