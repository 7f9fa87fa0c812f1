md: |
  ## wide

  **Verdict: faster.** Drafting pays here: with dflash-shift1-4, whole requests run at 1.91x (1.91-1.91).

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less. A round of dflash-shift1-4 yields 2.0 tokens in the time of 1.0 without drafting.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 30.0 | 1.00× | – | – | – | – | 4100 |
  | dflash-shift0-4 | 4 | 30.0 | 1.00× | 1.00–1.00 | 4 / 24 | 16.7% | 1.67 | 4100 |
  | dflash-shift1-4 | 4 | 60.0 | 2.00× | 2.00–2.00 | 6 / 24 | 25.0% | 2.00 | 4100 |

  - The answers are very short (6 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 54% of its CPU. Close them for truer figures.

  | Setup |  |
  | --- | --- |
  | Drafter | drafter |
  | Target | wide |
  | Engine | exllamav3 1.6.5 (torch 2.9.1+cu128) |
  | Engine flags | --ctx-size 4096 --parallel 1 |
  | Devices used | Stand-in GPU |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 12 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  exllama.json,wide,exllamav3 1.6.5 (torch 2.9.1+cu128),faster,false,none,false,none,0,false,2,29.999999999992955,4100.0,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. A round of dflash-shift1-4 yields 2.0 tokens in the time of 1.0 without drafting.","Drafting pays here: with dflash-shift1-4, whole requests run at 1.91x (1.91-1.91).",1.909090909091291
  exllama.json,wide,exllamav3 1.6.5 (torch 2.9.1+cu128),faster,false,dflash-shift0-4,false,dflash,4,false,2,30.000000000018176,4100.0,1.0000000000008407,0.9999999999968288,1.0000000000048526,4,24,0.16666666666666666,1.6666666666666665,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. A round of dflash-shift1-4 yields 2.0 tokens in the time of 1.0 without drafting.","Drafting pays here: with dflash-shift1-4, whole requests run at 1.91x (1.91-1.91).",1.909090909091291
  exllama.json,wide,exllamav3 1.6.5 (torch 2.9.1+cu128),faster,false,dflash-shift1-4,true,dflash,4,false,2,60.00000000003979,4100.0,2.000000000001796,1.999999999993772,2.0000000000098197,6,24,0.25,2.0,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. A round of dflash-shift1-4 yields 2.0 tokens in the time of 1.0 without drafting.","Drafting pays here: with dflash-shift1-4, whole requests run at 1.91x (1.91-1.91).",1.909090909091291
json:
  format: 1
  sections:
  - kind: sweep
    source: exllama.json
    title: wide
    synthetic: false
    verdict: faster
    whole_requests:
      speedup: 1.909090909091291
      interval: [1.9090909090850856, 1.9090909090974966]
    headline: 'Drafting pays here: with dflash-shift1-4, whole requests run at 1.91x (1.91-1.91).'
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', A round of dflash-shift1-4
        yields 2.0 tokens in the time of 1.0 without drafting.]
    recommended: dflash-shift1-4
    best_drafting: dflash-shift1-4
    baseline: none
    commands: {}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 29.999999999992955
      prompt_tokens_per_second: 4100.0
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
    - id: dflash-shift0-4
      method: dflash
      n_max: 4
      estimated: false
      requests: 2
      tokens_per_second: 30.000000000018176
      prompt_tokens_per_second: 4100.0
      speedup: 1.0000000000008407
      speedup_interval: [0.9999999999968288, 1.0000000000048526]
      whole_requests_speedup: null
      accepted: 4
      drafted: 24
      acceptance_rate: 0.16666666666666666
      mean_accepted_length: 1.6666666666666665
      estimated_round_cost: null
      accepted_at: [0.6666666666666666, 0.0, 0.0, 0.0]
      categories: {}
      error: null
    - id: dflash-shift1-4
      method: dflash
      n_max: 4
      estimated: false
      requests: 2
      tokens_per_second: 60.00000000003979
      prompt_tokens_per_second: 4100.0
      speedup: 2.000000000001796
      speedup_interval: [1.999999999993772, 2.0000000000098197]
      whole_requests_speedup: null
      accepted: 6
      drafted: 24
      acceptance_rate: 0.25
      mean_accepted_length: 2.0
      estimated_round_cost: null
      accepted_at: [0.6666666666666666, 0.3333333333333333, 0.0, 0.0]
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The answers are very short (6 tokens), so their speed says little about longer ones.', 'The machine was busy:
        other programs used 54% of its CPU. Close them for truer figures.']
    setup: {Drafter: drafter, Target: wide, Engine: exllamav3 1.6.5 (torch 2.9.1+cu128), Engine flags: --ctx-size 4096 --parallel
        1, Devices used: Stand-in GPU, CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1 prompts, answers up
        to 12 tokens, temperature 0', Measured: 2026-12-25 with specdec 0.1.0}
  warnings: []
