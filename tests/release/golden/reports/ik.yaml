md: |
  ## mtp.gguf

  **Verdict: inconclusive.** No verdict: almost nothing was accepted in mtp-3, which is a fault.

  Measured at temperature 0. Requests that sample, as servers do by default, may gain less.

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | none | 0 | 236.7 | 1.00× | – | – | – | – | 5080 |
  | mtp-3 | 3 | 87.7 | 0.37× | 0.03–4.07 | 0 / 54 | 0.0% | 1.00 | 9994 |

  - The answers are very short (12 tokens), so their speed says little about longer ones.
  - The machine was busy: other programs used 67% of its CPU. Close them for truer figures.
  - The machine slowed by about 67% during the sweep, as throttling does. Speed-ups allow for it.
  - Almost nothing was accepted in mtp-3. That points to a fault, and says nothing of what drafting can gain. Check the drafter's file with specdec verify DRAFTER --target TARGET --source ORIGINAL. If it passes, try an unquantised cache for the drafter, and one request at a time.

  Recommended, without drafting:

  ```sh
  llama-server -m mtp.gguf -c 4096 -np 1 -t 1
  ```

  Best drafting trial, mtp-3:

  ```sh
  llama-server -m mtp.gguf -c 4096 -np 1 -t 1 --spec-type mtp:n_max=3
  ```

  | Setup |  |
  | --- | --- |
  | Target | mtp.gguf |
  | Engine | ik_llama.cpp 1.0.0-dev (build 0, commit f5e6915c2) |
  | Engine flags | -c 4096 -np 1 -t 1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 12 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  ik.json,mtp.gguf,"ik_llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,none,true,none,0,false,2,236.6934510850328,5080.4403048264185,1.0,1.0,1.0,,,,,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less.","No verdict: almost nothing was accepted in mtp-3, which is a fault.",0.42841867879983214
  ik.json,mtp.gguf,"ik_llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,mtp-3,false,mtp,3,false,2,87.74589537355907,9993.593850096093,0.370715349205146,0.03378057683963421,4.068310342618219,0,54,0.0,1.0,,,none,"Measured at temperature 0. Requests that sample, as servers do by default, may gain less.","No verdict: almost nothing was accepted in mtp-3, which is a fault.",0.42841867879983214
json:
  format: 1
  sections:
  - kind: sweep
    source: ik.json
    title: mtp.gguf
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 0.42841867879983214
      interval: [0.2954903993194561, 0.6211456100344059]
    headline: 'No verdict: almost nothing was accepted in mtp-3, which is a fault.'
    reasons: ['Measured at temperature 0. Requests that sample, as servers do by default, may gain less.']
    recommended: none
    best_drafting: mtp-3
    baseline: none
    commands: {none: llama-server -m mtp.gguf -c 4096 -np 1 -t 1, mtp-3: 'llama-server -m mtp.gguf -c 4096 -np 1 -t 1 --spec-type
        mtp:n_max=3'}
    trials:
    - id: none
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 236.6934510850328
      prompt_tokens_per_second: 5080.4403048264185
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
      tokens_per_second: 87.74589537355907
      prompt_tokens_per_second: 9993.593850096093
      speedup: 0.370715349205146
      speedup_interval: [0.03378057683963421, 4.068310342618219]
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
        other programs used 67% of its CPU. Close them for truer figures.', 'The machine slowed by about 67% during the sweep,
        as throttling does. Speed-ups allow for it.', 'Almost nothing was accepted in mtp-3. That points to a fault, and says
        nothing of what drafting can gain. Check the drafter''s file with specdec verify DRAFTER --target TARGET --source
        ORIGINAL. If it passes, try an unquantised cache for the drafter, and one request at a time.']
    setup: {Target: mtp.gguf, Engine: 'ik_llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)', Engine flags: -c 4096 -np 1 -t
        1, CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1 prompts, answers up to 12 tokens, temperature 0',
      Measured: 2026-12-25 with specdec 0.1.0}
  warnings: []
