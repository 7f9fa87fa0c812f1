md: |
  ## smol.gguf

  **Verdict: inconclusive.** Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 0.85x (0.56-1.29).

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-4. A round of dflash-2 yields 1.8 tokens in the time of 2.3 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 21.9 | 1.00× | – | – | – | – | 152 |
  | dflash-2 | 2 | 17.1 | 0.78× | 0.52–1.17 | 10 / 24 | 41.7% | 1.83 | 156 |
  | dflash-4 | 4 | 13.6 | 0.62× | 0.41–0.93 | 10 / 44 | 22.7% | 1.83 | 142 |

  - The answers are very short (12 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 20% of its CPU. Close them for truer figures.

  Recommended, without drafting:

  ```sh
  llama-server -m smol.gguf -c 4096 -np 1 -t 1
  ```

  Best drafting trial, dflash-2:

  ```sh
  llama-server -m smol.gguf -md demo-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 2 -c 4096 -np 1 -t 1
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
  drafter.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,none,true,none,0,false,2,21.914636715466735,152.1043045518188,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-4. A round of dflash-2 yields 1.8 tokens in the time of 2.3 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.","Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 0.85x (0.56-1.29).",0.8485989969177277
  drafter.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,dflash-2,false,dflash,2,false,2,17.104873287189182,156.06148822636118,0.7805227852632868,0.5206471005435858,1.1701127648249692,10,24,0.4166666666666667,1.8333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-4. A round of dflash-2 yields 1.8 tokens in the time of 2.3 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.","Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 0.85x (0.56-1.29).",0.8485989969177277
  drafter.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,dflash-4,false,dflash,4,false,2,13.552575885609976,141.72078099051924,0.6184257609000176,0.4125204099012226,0.927106665671022,10,44,0.22727272727272727,1.8333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The runs were too few to tell it from dflash-4. A round of dflash-2 yields 1.8 tokens in the time of 2.3 without drafting. It misses its first token in 50% of rounds. A better drafter could pay: one that got 80% of its tokens accepted would give about 1.1x.","Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 0.85x (0.56-1.29).",0.8485989969177277
json:
  format: 1
  sections:
  - kind: sweep
    source: drafter.json
    title: smol.gguf
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 0.8485989969177277
      interval: [0.557390527508088, 1.2919492205746612]
    headline: Drafting was not shown to pay here. With dflash-2, the best tried, whole requests run at 0.85x (0.56-1.29).
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', The runs were too
        few to tell it from dflash-4., A round of dflash-2 yields 1.8 tokens in the time of 2.3 without drafting., It misses
        its first token in 50% of rounds., 'A better drafter could pay: one that got 80% of its tokens accepted would give
        about 1.1x.']
    recommended: none
    best_drafting: dflash-2
    baseline: none
    commands: {none: llama-server -m smol.gguf -c 4096 -np 1 -t 1, dflash-2: llama-server -m smol.gguf -md demo-Q8_0.gguf
        --spec-type draft-dflash --spec-draft-n-max 2 -c 4096 -np 1 -t 1}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 21.914636715466735
      prompt_tokens_per_second: 152.1043045518188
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
      tokens_per_second: 17.104873287189182
      prompt_tokens_per_second: 156.06148822636118
      speedup: 0.7805227852632868
      speedup_interval: [0.5206471005435858, 1.1701127648249692]
      whole_requests_speedup: null
      accepted: 10
      drafted: 24
      acceptance_rate: 0.4166666666666667
      mean_accepted_length: 1.8333333333333335
      estimated_round_cost: null
      accepted_at: [0.5, 0.3333333333333333]
      categories: {}
      error: null
    - id: dflash-4
      method: dflash
      n_max: 4
      estimated: false
      requests: 2
      tokens_per_second: 13.552575885609976
      prompt_tokens_per_second: 141.72078099051924
      speedup: 0.6184257609000176
      speedup_interval: [0.4125204099012226, 0.927106665671022]
      whole_requests_speedup: null
      accepted: 10
      drafted: 44
      acceptance_rate: 0.22727272727272727
      mean_accepted_length: 1.8333333333333335
      estimated_round_cost: null
      accepted_at: [0.5, 0.3333333333333333, 0.0, 0.0]
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The answers are very short (12 tokens), so their speed says little about longer ones.', 'The machine was busy:
        other programs used 20% of its CPU. Close them for truer figures.']
    setup: {Drafter: demo, Target: smol.gguf, Engine: 'llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)', Engine flags: -c
        4096 -np 1 -t 1, CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1 prompts, answers up to 12 tokens,
        temperature 0', Measured: 2026-12-25 with specdec 0.1.0}
  warnings: []
