md: |
  ## smol.gguf

  **Verdict: inconclusive.** Drafting was not shown to pay here. With dflash-q8_0.2-3, the best tried, whole requests run at 1.45x (0.77-2.71).

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-bf16.2-3. A round of dflash-q8_0.2-3 yields 3.7 tokens in the time of 2.4 without drafting.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 15.7 | 1.00× | – | – | – | – | 87 |
  | dflash-q8_0.1-3 | 3 | 9.5 | 0.61× | 0.35–1.06 | 10 / 34 | 29.4% | 1.83 | 88 |
  | dflash-bf16.1-3 | 3 | 9.6 | 0.61× | 0.35–1.07 | 10 / 34 | 29.4% | 1.83 | 76 |
  | dflash-q8_0.2-3 | 3 | 23.8 | 1.51× | 0.86–2.66 | 16 / 16 | 100.0% | 3.67 | 121 |
  | dflash-bf16.2-3 | 3 | 19.1 | 1.22× | 0.69–2.13 | 16 / 16 | 100.0% | 3.67 | 96 |

  - The answers are very short (12 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 65% of its CPU. Close them for truer figures.
  - The machine slowed by about 16% during the sweep, as throttling does. Speed-ups allow for it.

  Recommended, without drafting:

  ```sh
  llama-server -m smol.gguf -c 4096 -np 1 -t 1
  ```

  Best drafting trial, dflash-q8_0.2-3:

  ```sh
  llama-server -m smol.gguf -md swa-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 3 -c 4096 -np 1 -t 1
  ```

  | Setup |  |
  | --- | --- |
  | Drafter | demo |
  | Drafter-2 | demo |
  | Drafter-3 | swa |
  | Drafter-4 | swa |
  | Target | smol.gguf |
  | Engine | llama.cpp 1.0.0-dev (build 0, commit f5e6915c2) |
  | Engine flags | -c 4096 -np 1 -t 1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 12 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  quants.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,none,true,none,0,false,2,15.724575453048114,87.38409004594386,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-bf16.2-3. A round of dflash-q8_0.2-3 yields 3.7 tokens in the time of 2.4 without drafting.","Drafting was not shown to pay here. With dflash-q8_0.2-3, the best tried, whole requests run at 1.45x (0.77-2.71).",1.4456980426000776
  quants.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,dflash-q8_0.1-3,false,dflash,3,false,2,9.528634227116692,87.58494616894463,0.6059708419835032,0.3454660633967412,1.0629138437615333,10,34,0.29411764705882354,1.8333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-bf16.2-3. A round of dflash-q8_0.2-3 yields 3.7 tokens in the time of 2.4 without drafting.","Drafting was not shown to pay here. With dflash-q8_0.2-3, the best tried, whole requests run at 1.45x (0.77-2.71).",1.4456980426000776
  quants.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,dflash-bf16.1-3,false,dflash,3,false,2,9.59364680860355,75.58176153954234,0.6101052990110382,0.3478231315834182,1.0701659610355068,10,34,0.29411764705882354,1.8333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-bf16.2-3. A round of dflash-q8_0.2-3 yields 3.7 tokens in the time of 2.4 without drafting.","Drafting was not shown to pay here. With dflash-q8_0.2-3, the best tried, whole requests run at 1.45x (0.77-2.71).",1.4456980426000776
  quants.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,dflash-q8_0.2-3,false,dflash,3,false,2,23.81454482738516,121.25734539688463,1.514479351031945,0.8634098924369834,2.656499218729469,16,16,1.0,3.6666666666666665,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-bf16.2-3. A round of dflash-q8_0.2-3 yields 3.7 tokens in the time of 2.4 without drafting.","Drafting was not shown to pay here. With dflash-q8_0.2-3, the best tried, whole requests run at 1.45x (0.77-2.71).",1.4456980426000776
  quants.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,dflash-bf16.2-3,false,dflash,3,false,2,19.1166743744143,95.53215698137981,1.2157195869290478,0.693085922279968,2.132454384848861,16,16,1.0,3.6666666666666665,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-bf16.2-3. A round of dflash-q8_0.2-3 yields 3.7 tokens in the time of 2.4 without drafting.","Drafting was not shown to pay here. With dflash-q8_0.2-3, the best tried, whole requests run at 1.45x (0.77-2.71).",1.4456980426000776
json:
  format: 1
  sections:
  - kind: sweep
    source: quants.json
    title: smol.gguf
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 1.4456980426000776
      interval: [0.770614227034086, 2.7121778408137907]
    headline: Drafting was not shown to pay here. With dflash-q8_0.2-3, the best tried, whole requests run at 1.45x (0.77-2.71).
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', The runs were too
        few to tell it from dflash-bf16.2-3., A round of dflash-q8_0.2-3 yields 3.7 tokens in the time of 2.4 without drafting.]
    recommended: none
    best_drafting: dflash-q8_0.2-3
    baseline: none
    commands: {none: llama-server -m smol.gguf -c 4096 -np 1 -t 1, dflash-q8_0.2-3: llama-server -m smol.gguf -md swa-Q8_0.gguf
        --spec-type draft-dflash --spec-draft-n-max 3 -c 4096 -np 1 -t 1}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 15.724575453048114
      prompt_tokens_per_second: 87.38409004594386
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
    - id: dflash-q8_0.1-3
      method: dflash
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 9.528634227116692
      prompt_tokens_per_second: 87.58494616894463
      speedup: 0.6059708419835032
      speedup_interval: [0.3454660633967412, 1.0629138437615333]
      whole_requests_speedup: null
      accepted: 10
      drafted: 34
      acceptance_rate: 0.29411764705882354
      mean_accepted_length: 1.8333333333333335
      estimated_round_cost: null
      accepted_at: [0.5, 0.3333333333333333, 0.0]
      categories: {}
      error: null
    - id: dflash-bf16.1-3
      method: dflash
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 9.59364680860355
      prompt_tokens_per_second: 75.58176153954234
      speedup: 0.6101052990110382
      speedup_interval: [0.3478231315834182, 1.0701659610355068]
      whole_requests_speedup: null
      accepted: 10
      drafted: 34
      acceptance_rate: 0.29411764705882354
      mean_accepted_length: 1.8333333333333335
      estimated_round_cost: null
      accepted_at: [0.5, 0.3333333333333333, 0.0]
      categories: {}
      error: null
    - id: dflash-q8_0.2-3
      method: dflash
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 23.81454482738516
      prompt_tokens_per_second: 121.25734539688463
      speedup: 1.514479351031945
      speedup_interval: [0.8634098924369834, 2.656499218729469]
      whole_requests_speedup: null
      accepted: 16
      drafted: 16
      acceptance_rate: 1.0
      mean_accepted_length: 3.6666666666666665
      estimated_round_cost: null
      accepted_at: [1.0, 1.0, 0.6666666666666666]
      categories: {}
      error: null
    - id: dflash-bf16.2-3
      method: dflash
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 19.1166743744143
      prompt_tokens_per_second: 95.53215698137981
      speedup: 1.2157195869290478
      speedup_interval: [0.693085922279968, 2.132454384848861]
      whole_requests_speedup: null
      accepted: 16
      drafted: 16
      acceptance_rate: 1.0
      mean_accepted_length: 3.6666666666666665
      estimated_round_cost: null
      accepted_at: [1.0, 1.0, 0.6666666666666666]
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The answers are very short (12 tokens), so their speed says little about longer ones.', 'The machine was busy:
        other programs used 65% of its CPU. Close them for truer figures.', 'The machine slowed by about 16% during the sweep,
        as throttling does. Speed-ups allow for it.']
    setup: {Drafter: demo, Drafter-2: demo, Drafter-3: swa, Drafter-4: swa, Target: smol.gguf, Engine: 'llama.cpp 1.0.0-dev
        (build 0, commit f5e6915c2)', Engine flags: -c 4096 -np 1 -t 1, CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64',
      Workload: '1 prompts, answers up to 12 tokens, temperature 0', Measured: 2026-12-25 with specdec 0.1.0}
  warnings: []
