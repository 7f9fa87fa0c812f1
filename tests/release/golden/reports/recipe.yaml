md: |
  ## HuggingFaceTB/SmolLM2-135M-Instruct

  **Verdict: inconclusive.** Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 1.02x (0.62-1.69).

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less. A round of dflash-2 yields 1.8 tokens in the time of 1.9 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.3x.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 22.2 | 1.00× | – | – | – | – | 136 |
  | dflash-2 | 2 | 21.6 | 0.97× | 0.11–8.52 | 10 / 24 | 41.7% | 1.83 | 152 |

  - The answers are very short (12 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 51% of its CPU. Close them for truer figures.

  Recommended, without drafting:

  ```sh
  llama-server -m SmolLM2-135M-Instruct-F16.gguf -c 4096 -np 1 -t 1
  ```

  Best drafting trial, dflash-2:

  ```sh
  llama-server -m SmolLM2-135M-Instruct-F16.gguf -md demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 2 -c 4096 -np 1 -t 1 --spec-draft-p-min 0
  ```

  | Setup |  |
  | --- | --- |
  | Drafter | demo |
  | Target | HuggingFaceTB/SmolLM2-135M-Instruct at 12fd25f773 |
  | Engine | llama.cpp 1.0.0-dev (build 0, commit f5e6915c2) |
  | Engine flags | -c 4096 -np 1 -t 1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 12 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  recipe.json,HuggingFaceTB/SmolLM2-135M-Instruct,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,none,true,none,0,false,2,22.206214574790216,135.97354442935563,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. A round of dflash-2 yields 1.8 tokens in the time of 1.9 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.3x.","Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 1.02x (0.62-1.69).",1.024352359334716
  recipe.json,HuggingFaceTB/SmolLM2-135M-Instruct,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,dflash-2,false,dflash,2,false,2,21.56593050027258,152.1672122576542,0.9711664465656148,0.11073543901527494,8.517275727825329,10,24,0.4166666666666667,1.8333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. A round of dflash-2 yields 1.8 tokens in the time of 1.9 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.3x.","Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 1.02x (0.62-1.69).",1.024352359334716
json:
  format: 1
  sections:
  - kind: sweep
    source: recipe.json
    title: HuggingFaceTB/SmolLM2-135M-Instruct
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 1.024352359334716
      interval: [0.6217857679483693, 1.6875551197269099]
    headline: Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 1.02x (0.62-1.69).
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', A round of dflash-2
        yields 1.8 tokens in the time of 1.9 without drafting., It misses its first token in 50% of rounds., 'A better drafter
        could pay: one that got 80% of its tokens accepted would give about 1.3x.']
    recommended: none
    best_drafting: dflash-2
    baseline: none
    commands: {none: llama-server -m SmolLM2-135M-Instruct-F16.gguf -c 4096 -np 1 -t 1, dflash-2: llama-server -m SmolLM2-135M-Instruct-F16.gguf
        -md demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 2 -c 4096 -np 1 -t 1 --spec-draft-p-min 0}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 22.206214574790216
      prompt_tokens_per_second: 135.97354442935563
      speedup: 1.0
      speedup_interval: [1.0, 1.0]
      whole_requests_speedup: null
      accepted: null
      drafted: null
      acceptance_rate: null
      mean_accepted_length: null
      estimated_round_cost: null
      accepted_at: null
      categories: {}
      error: null
    - id: dflash-2
      method: dflash
      n_max: 2
      estimated: false
      requests: 2
      tokens_per_second: 21.56593050027258
      prompt_tokens_per_second: 152.1672122576542
      speedup: 0.9711664465656148
      speedup_interval: [0.11073543901527494, 8.517275727825329]
      whole_requests_speedup: null
      accepted: 10
      drafted: 24
      acceptance_rate: 0.4166666666666667
      mean_accepted_length: 1.8333333333333335
      estimated_round_cost: null
      accepted_at: [0.5, 0.3333333333333333]
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The answers are very short (12 tokens), so their speed says little about longer ones.', 'The machine was busy:
        other programs used 51% of its CPU. Close them for truer figures.']
    setup: {Drafter: demo, Target: HuggingFaceTB/SmolLM2-135M-Instruct at 12fd25f773, Engine: 'llama.cpp 1.0.0-dev (build
        0, commit f5e6915c2)', Engine flags: -c 4096 -np 1 -t 1, CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1
        prompts, answers up to 12 tokens, temperature 0', Measured: 2026-12-25 with specdec 0.1.0}
  warnings: []
