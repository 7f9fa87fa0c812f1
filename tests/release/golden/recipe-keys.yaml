format: {}
drafter: {}
target: {}
target_weights: {}
convert:
  to: {}
  quant: {}
  causal: {}
  self_contained: {}
  bits: {}
  tap_shift: {}
  output: {}
sweep:
  methods: {}
  draft_models: {}
  eagle3: {}
  n_max: {}
  vary: {}
  prompts: {}
  system: {}
  max_tokens: {}
  temperature: {}
  top_p: {}
  thinking: {}
  depth: {}
  concurrency: {}
  context: {}
  budget: {}
  passes: {}
  engine: {}
  engine_flags: {}
  servers: {}
  pythons: {}
  urls: {}
  output: {}
require:
  acceptance: {}
  speedup: {}
publish:
  export: {}
  trial: {}
  name: {}
  report: {}
