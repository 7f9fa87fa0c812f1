md: |
  ## smol.gguf

  **Verdict: inconclusive.** Drafting was not shown to pay here. With dflash-3,p-min=0, the best tried, whole requests run at 0.81x (0.42-1.57).

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less. It ties with dflash-3,p-min=0.1. A round of dflash-3,p-min=0 yields 1.8 tokens in the time of 2.6 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 27.3 | 1.00× | – | – | – | – | 139 |
  | dflash-3,p-min=0 | 3 | 19.1 | 0.70× | 0.32–1.52 | 10 / 34 | 29.4% | 1.83 | 148 |
  | dflash-3,p-min=0.1 | 3 | 17.6 | 0.64× | 0.30–1.40 | 10 / 34 | 29.4% | 1.83 | 122 |

  - The answers are very short (12 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 51% of its CPU. Close them for truer figures.

  Recommended, without drafting:

  ```sh
  llama-server -m smol.gguf -c 4096 -np 1 -t 1 --cache-type-k q8_0 --cache-type-v q8_0
  ```

  Best drafting trial, dflash-3,p-min=0:

  ```sh
  llama-server -m smol.gguf -md demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 3 -c 4096 -np 1 -t 1 --spec-draft-p-min 0 --cache-type-k q8_0 --cache-type-v q8_0
  ```

  | Setup |  |
  | --- | --- |
  | Drafter | demo |
  | Target | smol.gguf |
  | Engine | llama.cpp 1.0.0-dev (build 0, commit f5e6915c2) |
  | Engine flags | -c 4096 -np 1 -t 1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 12 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  vary.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,none,true,none,0,false,2,27.325995575880103,139.0619735033455,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. It ties with dflash-3,p-min=0.1. A round of dflash-3,p-min=0 yields 1.8 tokens in the time of 2.6 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.","Drafting was not shown to pay here. With dflash-3,p-min=0, the best tried, whole requests run at 0.81x (0.42-1.57).",0.8148491255173959
  vary.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,"dflash-3,p-min=0",false,dflash,3,false,2,19.13901602052623,148.18276634427414,0.7003959276572418,0.3224904622391401,1.5211440737589375,10,34,0.29411764705882354,1.8333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. It ties with dflash-3,p-min=0.1. A round of dflash-3,p-min=0 yields 1.8 tokens in the time of 2.6 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.","Drafting was not shown to pay here. With dflash-3,p-min=0, the best tried, whole requests run at 0.81x (0.42-1.57).",0.8148491255173959
  vary.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,"dflash-3,p-min=0.1",false,dflash,3,false,2,17.618768075809598,121.82094195700657,0.6447621652753686,0.2968744398749825,1.4003167465196593,10,34,0.29411764705882354,1.8333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. It ties with dflash-3,p-min=0.1. A round of dflash-3,p-min=0 yields 1.8 tokens in the time of 2.6 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.","Drafting was not shown to pay here. With dflash-3,p-min=0, the best tried, whole requests run at 0.81x (0.42-1.57).",0.8148491255173959
json:
  format: 1
  sections:
  - kind: sweep
    source: vary.json
    title: smol.gguf
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 0.8148491255173959
      interval: [0.4236324331311981, 1.5673471751178025]
    headline: Drafting was not shown to pay here. With dflash-3,p-min=0, the best tried, whole requests run at 0.81x (0.42-1.57).
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', 'It ties with dflash-3,p-min=0.1.',
      'A round of dflash-3,p-min=0 yields 1.8 tokens in the time of 2.6 without drafting.', It misses its first token in 50%
        of rounds., 'A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.']
    recommended: none
    best_drafting: dflash-3,p-min=0
    baseline: none
    commands: {none: llama-server -m smol.gguf -c 4096 -np 1 -t 1 --cache-type-k q8_0 --cache-type-v q8_0, 'dflash-3,p-min=0': llama-server
        -m smol.gguf -md demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 3 -c 4096 -np 1 -t 1 --spec-draft-p-min
        0 --cache-type-k q8_0 --cache-type-v q8_0}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 27.325995575880103
      prompt_tokens_per_second: 139.0619735033455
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
    - id: dflash-3,p-min=0
      method: dflash
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 19.13901602052623
      prompt_tokens_per_second: 148.18276634427414
      speedup: 0.7003959276572418
      speedup_interval: [0.3224904622391401, 1.5211440737589375]
      whole_requests_speedup: null
      accepted: 10
      drafted: 34
      acceptance_rate: 0.29411764705882354
      mean_accepted_length: 1.8333333333333335
      estimated_round_cost: null
      accepted_at: [0.5, 0.3333333333333333, 0.0]
      categories: {}
      error: null
    - id: dflash-3,p-min=0.1
      method: dflash
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 17.618768075809598
      prompt_tokens_per_second: 121.82094195700657
      speedup: 0.6447621652753686
      speedup_interval: [0.2968744398749825, 1.4003167465196593]
      whole_requests_speedup: null
      accepted: 10
      drafted: 34
      acceptance_rate: 0.29411764705882354
      mean_accepted_length: 1.8333333333333335
      estimated_round_cost: null
      accepted_at: [0.5, 0.3333333333333333, 0.0]
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The answers are very short (12 tokens), so their speed says little about longer ones.', 'The machine was busy:
        other programs used 51% of its CPU. Close them for truer figures.']
    setup: {Drafter: demo, Target: smol.gguf, Engine: 'llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)', Engine flags: -c
        4096 -np 1 -t 1, CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1 prompts, answers up to 12 tokens,
        temperature 0', Measured: 2026-12-25 with specdec 0.1.0}
  warnings: []
