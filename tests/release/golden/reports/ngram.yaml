md: |
  ## smol.gguf

  **Verdict: inconclusive.** No drafter was tried, and n-grams were not shown to pay here. With ngram-3, the best tried, whole requests run at 1.31x (1.11-1.55).

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The answers were not shown to come clearly faster, so that gain may be chance. A step of ngram-3 yields 2.2 tokens in the time of 1.3 without drafting.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 24.6 | 1.00× | – | – | – | – | 145 |
  | ngram-3 | 3 | 40.9 | 1.67× | 0.96–2.90 | 14 / 18 | 77.8% | 3.33 | 141 |

  - The answers are very short (14 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 50% of its CPU. Close them for truer figures.

  Recommended, without drafting:

  ```sh
  llama-server -m smol.gguf -c 4096 -np 1 -t 1
  ```

  Best drafting trial, ngram-3:

  ```sh
  llama-server -m smol.gguf --spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 3 -c 4096 -np 1 -t 1
  ```

  | Setup |  |
  | --- | --- |
  | Target | smol.gguf |
  | Engine | llama.cpp 1.0.0-dev (build 0, commit f5e6915c2) |
  | Engine flags | -c 4096 -np 1 -t 1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 16 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  ngram.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,none,true,none,0,false,2,24.55907275989211,144.84647044592683,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The answers were not shown to come clearly faster, so that gain may be chance. A step of ngram-3 yields 2.2 tokens in the time of 1.3 without drafting.","No drafter was tried, and n-grams were not shown to pay here. With ngram-3, the best tried, whole requests run at 1.31x (1.11-1.55).",1.3102468661021238
  ngram.json,smol.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,ngram-3,false,ngram,3,false,2,40.902970586642596,140.74089601044477,1.6654932776388047,0.9561999745620351,2.900928604532283,14,18,0.7777777777777778,3.3333333333333335,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less. The answers were not shown to come clearly faster, so that gain may be chance. A step of ngram-3 yields 2.2 tokens in the time of 1.3 without drafting.","No drafter was tried, and n-grams were not shown to pay here. With ngram-3, the best tried, whole requests run at 1.31x (1.11-1.55).",1.3102468661021238
json:
  format: 1
  sections:
  - kind: sweep
    source: ngram.json
    title: smol.gguf
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 1.3102468661021238
      interval: [1.1063365540779848, 1.5517401497785315]
    headline: No drafter was tried, and n-grams were not shown to pay here. With ngram-3, the best tried, whole requests run
      at 1.31x (1.11-1.55).
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.', 'The answers were
        not shown to come clearly faster, so that gain may be chance.', A step of ngram-3 yields 2.2 tokens in the time of
        1.3 without drafting.]
    recommended: none
    best_drafting: ngram-3
    baseline: none
    commands: {none: llama-server -m smol.gguf -c 4096 -np 1 -t 1, ngram-3: llama-server -m smol.gguf --spec-type ngram-simple
        --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 3 -c 4096 -np 1 -t 1}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 24.55907275989211
      prompt_tokens_per_second: 144.84647044592683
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
    - id: ngram-3
      method: ngram
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 40.902970586642596
      prompt_tokens_per_second: 140.74089601044477
      speedup: 1.6654932776388047
      speedup_interval: [0.9561999745620351, 2.900928604532283]
      whole_requests_speedup: null
      accepted: 14
      drafted: 18
      acceptance_rate: 0.7777777777777778
      mean_accepted_length: 3.3333333333333335
      estimated_round_cost: null
      accepted_at: [1.0, 0.6666666666666666, 0.6666666666666666]
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The answers are very short (14 tokens), so their speed says little about longer ones.', 'The machine was busy:
        other programs used 50% of its CPU. Close them for truer figures.']
    setup: {Target: smol.gguf, Engine: 'llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)', Engine flags: -c 4096 -np 1 -t 1,
      CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1 prompts, answers up to 16 tokens, temperature 0', Measured: 2026-12-25
        with specdec 0.1.0}
  warnings: []
