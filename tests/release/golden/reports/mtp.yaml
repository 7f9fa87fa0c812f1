md: |
  ## mtp.gguf

  **Verdict: inconclusive.** No verdict: almost nothing was accepted in mtp-3, which is a fault.

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 497.4 | 1.00× | – | – | – | – | 7431 |
  | mtp-3 | 3 | 133.5 | 0.27× | 0.00–33.90 | 0 / 54 | 0.0% | 1.00 | 8874 |

  - The answers are very short (12 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 49% of its CPU. Close them for truer figures.
  - Almost nothing was accepted in mtp-3. That points to a fault, and says nothing of what drafting can gain. Check the drafter's file with specdec verify DRAFTER --target TARGET --source ORIGINAL. If it passes, try an unquantised cache for the drafter, and one request at a time.

  Recommended, without drafting:

  ```sh
  llama-server -m mtp.gguf -c 4096 -np 1 -t 1
  ```

  Best drafting trial, mtp-3:

  ```sh
  llama-server -m mtp.gguf --spec-type draft-mtp --spec-draft-n-max 3 -c 4096 -np 1 -t 1
  ```

  | Setup |  |
  | --- | --- |
  | Target | mtp.gguf |
  | Engine | llama.cpp 1.0.0-dev (build 0, commit f5e6915c2) |
  | Engine flags | -c 4096 -np 1 -t 1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 12 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  mtp.json,mtp.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,none,true,none,0,false,2,497.3745905798023,7431.40243902439,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less.","No verdict: almost nothing was accepted in mtp-3, which is a fault.",0.31201029232892735
  mtp.json,mtp.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,mtp-3,false,mtp,3,false,2,133.5329946787844,8873.720136518772,0.268475706656268,0.0021259968700416457,33.90372115795755,0,54,0.0,1.0,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less.","No verdict: almost nothing was accepted in mtp-3, which is a fault.",0.31201029232892735
json:
  format: 1
  sections:
  - kind: sweep
    source: mtp.json
    title: mtp.gguf
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 0.31201029232892735
      interval: [0.001168404297564966, 83.31912397281285]
    headline: 'No verdict: almost nothing was accepted in mtp-3, which is a fault.'
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.']
    recommended: none
    best_drafting: mtp-3
    baseline: none
    commands: {none: llama-server -m mtp.gguf -c 4096 -np 1 -t 1, mtp-3: llama-server -m mtp.gguf --spec-type draft-mtp --spec-draft-n-max
        3 -c 4096 -np 1 -t 1}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 497.3745905798023
      prompt_tokens_per_second: 7431.40243902439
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
    - id: mtp-3
      method: mtp
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 133.5329946787844
      prompt_tokens_per_second: 8873.720136518772
      speedup: 0.268475706656268
      speedup_interval: [0.0021259968700416457, 33.90372115795755]
      whole_requests_speedup: null
      accepted: 0
      drafted: 54
      acceptance_rate: 0.0
      mean_accepted_length: 1.0
      estimated_round_cost: null
      accepted_at: [0.0, 0.0, 0.0]
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The answers are very short (12 tokens), so their speed says little about longer ones.', 'The machine was busy:
        other programs used 49% of its CPU. Close them for truer figures.', 'Almost nothing was accepted in mtp-3. That points
        to a fault, and says nothing of what drafting can gain. Check the drafter''s file with specdec verify DRAFTER --target
        TARGET --source ORIGINAL. If it passes, try an unquantised cache for the drafter, and one request at a time.']
    setup: {Target: mtp.gguf, Engine: 'llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)', Engine flags: -c 4096 -np 1 -t 1,
      CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1 prompts, answers up to 12 tokens, temperature 0', Measured: 2026-12-25
        with specdec 0.1.0}
  warnings: []
