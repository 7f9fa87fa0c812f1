md: |
  ## url.json

  **Verdict: inconclusive.** One setting was measured, so there is nothing to compare it with.

  | Trial | n-max | Tokens/s | Speed-up | Accepted / drafted | Rate | Mean length | Prompt tokens/s |
  | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |
  | smol.gguf | 3 | 19.7 | 1.00× | 10 / 34 | 29.4% | 1.83 | 163 |

  - The answers are very short (12 tokens), so their speed says little about longer ones.

  | Setup |  |
  | --- | --- |
  | Engine | llama.cpp b0-f5e6915c2 |
  | Devices used | the server at server-1 |
  | CPU | AMD EPYC, 2 threads, 25.3 GB, Linux x86_64 |
  | Workload | 1 prompts, answers up to 12 tokens, temperature 0 |
  | Measured | 2026-12-25 with specdec 0.1.0 |
csv: |
  source,target,engine,verdict,synthetic,trial,recommended,method,n_max,estimated,requests,tokens_per_second,prompt_tokens_per_second,speedup,speedup_low,speedup_high,accepted,drafted,acceptance_rate,mean_accepted_length,error,estimated_round_cost,baseline,reasons,headline,whole_requests_speedup
  url.json,url.json,llama.cpp b0-f5e6915c2,inconclusive,false,smol.gguf,true,dflash,3,false,2,19.72632734799865,162.53860291819305,1.0,1.0,1.0,10,34,0.29411764705882354,1.8333333333333335,,,smol.gguf,,"One setting was measured, so there is nothing to compare it with.",
json:
  format: 1
  sections:
  - kind: sweep
    source: url.json
    title: url.json
    synthetic: false
    verdict: inconclusive
    whole_requests: null
    headline: One setting was measured, so there is nothing to compare it with.
    reasons: []
    recommended: smol.gguf
    best_drafting: smol.gguf
    baseline: smol.gguf
    commands: {}
    trials:
    - id: smol.gguf
      method: dflash
      n_max: 3
      estimated: false
      requests: 2
      tokens_per_second: 19.72632734799865
      prompt_tokens_per_second: 162.53860291819305
      speedup: 1.0
      speedup_interval: [1.0, 1.0]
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
    warnings: ['The answers are very short (12 tokens), so their speed says little about longer ones.']
    setup: {Engine: llama.cpp b0-f5e6915c2, Devices used: the server at server-1, CPU: 'AMD EPYC, 2 threads, 25.3 GB, Linux
        x86_64', Workload: '1 prompts, answers up to 12 tokens, temperature 0', Measured: 2026-12-25 with specdec 0.1.0}
  warnings: []
