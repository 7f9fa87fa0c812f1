md: |
  ## mtp.gguf

  **Verdict: inconclusive.** Nothing was shown to be faster than llama-server \#1. With llama-server \#2, the best tried, whole requests run at 0.80x (0.18-3.69).

  | Trial | n-max | Tokens/s | Speed-up | 95% interval | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: |
  | llama-server \#1 | 0 | 306.7 | 1.00× | – | 7172 |
  | llama-server \#2 | 0 | 246.6 | 0.80× | 0.17–3.71 | 5631 |

  - The machine was busy: other programs used 66% of its CPU. Close them for truer figures.

  Recommended, llama-server \#1:

  ```sh
  llama-server -m mtp.gguf -c 4096 -np 1 -t 1
  ```

  | Setup |  |
  | --- | --- |
  | Target | mtp.gguf |
  | Engine | llama.cpp 1.0.0-dev (build 0, commit f5e6915c2) |
  | Engine flags | -c 4096 -np 1 -t 1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 256 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  builds.json,mtp.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,llama-server #1,true,none,0,false,2,306.69323366199325,7172.045700942373,1.0,1.0,1.0,,,,,,,llama-server #1,,"Nothing was shown to be faster than llama-server #1. With llama-server #2, the best tried, whole requests run at 0.80x (0.18-3.69).",0.8041484624669714
  builds.json,mtp.gguf,"llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)",inconclusive,false,llama-server #2,false,none,0,false,2,246.61360747966418,5630.851830026844,0.804105146158709,0.17428484642091904,3.709932902125853,,,,,,,llama-server #1,,"Nothing was shown to be faster than llama-server #1. With llama-server #2, the best tried, whole requests run at 0.80x (0.18-3.69).",0.8041484624669714
json:
  format: 1
  sections:
  - kind: sweep
    source: builds.json
    title: mtp.gguf
    synthetic: false
    verdict: inconclusive
    whole_requests:
      speedup: 0.8041484624669714
      interval: [0.1751093398905615, 3.6928626999115837]
    headline: 'Nothing was shown to be faster than llama-server #1. With llama-server #2, the best tried, whole requests run
      at 0.80x (0.18-3.69).'
    reasons: []
    recommended: 'llama-server #1'
    best_drafting: null
    baseline: 'llama-server #1'
    commands: {'llama-server #1': llama-server -m mtp.gguf -c 4096 -np 1 -t 1}
    trials:
    - id: 'llama-server #1'
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 306.69323366199325
      prompt_tokens_per_second: 7172.045700942373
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
    - id: 'llama-server #2'
      method: none
      n_max: 0
      estimated: false
      requests: 2
      tokens_per_second: 246.61360747966418
      prompt_tokens_per_second: 5630.851830026844
      speedup: 0.804105146158709
      speedup_interval: [0.17428484642091904, 3.709932902125853]
      whole_requests_speedup: null
      accepted: null
      drafted: null
      acceptance_rate: null
      mean_accepted_length: null
      estimated_round_cost: null
      accepted_at: null
      categories: {}
      error: null
    breakdowns: []
    warnings: ['The machine was busy: other programs used 66% of its CPU. Close them for truer figures.']
    setup: {Target: mtp.gguf, Engine: 'llama.cpp 1.0.0-dev (build 0, commit f5e6915c2)', Engine flags: -c 4096 -np 1 -t 1,
      CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux x86_64', Workload: '1 prompts, answers up to 256 tokens, temperature 0', Measured: 2026-12-25
        with specdec 0.1.0}
  warnings: []
