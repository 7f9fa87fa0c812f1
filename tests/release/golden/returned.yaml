cache:
  folder: {}
  kinds:
    name: {}
    holds: {}
    size_bytes: {}
  freed_bytes: {}
convert:
  output: {}
  format: {}
  quant: {}
  size_bytes: {}
  verification:
    drafter: {}
    target: {}
    verdict: {}
    findings:
      check: {}
      severity: {}
      message: {}
      fix: {}
    engine: {}
    dialect: {}
    loads_in: {}
    files: {}
  bits: {}
  tap_shift: {}
doctor:
  specdec: {}
  cache: {}
  hardware:
    system: {}
    cpu: {}
    cpu_threads: {}
    cpu_max_clock_mhz: {}
    cpu_governor: {}
    memory_bytes: {}
    gpus:
      name: {}
      memory_bytes: {}
      driver: {}
      max_clock_mhz: {}
      max_memory_clock_mhz: {}
      power_limit_watts: {}
      default_power_limit_watts: {}
  engines:
    path: {}
    origin: {}
    name: {}
    version: {}
    devices: {}
    supports_dflash: {}
    methods: {}
  packages: {}
  findings:
    check: {}
    severity: {}
    message: {}
    fix: {}
export:
  server: {}
  trial: {}
  method: {}
  n_max: {}
  name: {}
  measured: {}
  text: {}
  command: {}
  notes: {}
  into: {}
fetch:
  drafter:
    name: {}
    reference: {}
    commit: {}
    format: {}
    files: {}
  target: {}
  target_found_by: {}
  has_mtp: {}
  drafters:
    name: {}
    official: {}
    method: {}
    format: {}
    needs_repair: {}
    verification:
      drafter: {}
      target: {}
      verdict: {}
      findings:
        check: {}
        severity: {}
        message: {}
        fix: {}
      engine: {}
      dialect: {}
      loads_in: {}
      files: {}
  unread: {}
  searched: {}
inspect:
  name: {}
  reference: {}
  role: {}
  format: {}
  architecture: {}
  size_bytes: {}
  bits: {}
  hidden_size: {}
  layers: {}
  vocab_size: {}
  has_tokenizer: {}
  damage: {}
  details: {}
repair:
  output: {}
  engine: {}
  size_bytes: {}
  changes: {}
  verification:
    drafter: {}
    target: {}
    verdict: {}
    findings:
      check: {}
      severity: {}
      message: {}
      fix: {}
    engine: {}
    dialect: {}
    loads_in: {}
    files: {}
report:
  format: {}
  specdec: {}
  sections:
    kind: {}
    source: {}
    title: {}
    synthetic: {}
    verdict: {}
    headline: {}
    recommended: {}
    best_drafting: {}
    baseline: {}
    commands: {}
    trials:
      id: {}
      method: {}
      n_max: {}
      estimated: {}
      requests: {}
      tokens_per_second: {}
      prompt_tokens_per_second: {}
      speedup: {}
      speedup_interval: {}
      accepted: {}
      drafted: {}
      acceptance_rate: {}
      mean_accepted_length: {}
      accepted_at: {}
      categories:
        tokens_per_second: {}
        speedup: {}
        acceptance_rate: {}
      error: {}
    warnings: {}
    setup: {}
  warnings: {}
  output: {}
run:
  steps:
    name: {}
    done: {}
    download_bytes: {}
    disk_bytes: {}
  lock: {}
  changes: {}
  outputs: {}
  files: {}
  failures: {}
  result:
    format: {}
    specdec: {}
    created: {}
    trials:
      id: {}
      method: {}
      n_max: {}
      settings: {}
      tokens_per_second: {}
      prompt_tokens_per_second: {}
      speedup: {}
      speedup_interval: {}
      acceptance_rate: {}
      mean_accepted_length: {}
      accepted_at: {}
      error: {}
      speed_by_start: {}
      request_seconds: {}
      break_even_ratio: {}
      categories:
        tokens_per_second: {}
        speedup: {}
        acceptance_rate: {}
      peak_ram_bytes: {}
      peak_vram_bytes: {}
      drafter: {}
      command: {}
      placements: {}
      samples:
        prompt_tokens: {}
        prompt_seconds: {}
        tokens: {}
        timed_tokens: {}
        seconds: {}
        drafted: {}
        accepted: {}
        rounds: {}
        accepted_at: {}
        start: {}
        prompt: {}
        text_digest: {}
        looping: {}
    recommendation:
      trial: {}
      method: {}
      n_max: {}
      verdict: {}
      best_drafting: {}
      baseline: {}
      ties: {}
    estimates:
      id: {}
      method: {}
      n_max: {}
      estimated_speedup: {}
      estimated_accepted_length: {}
      samples:
        prompt_tokens: {}
        prompt_seconds: {}
        tokens: {}
        timed_tokens: {}
        seconds: {}
        drafted: {}
        accepted: {}
        rounds: {}
        accepted_at: {}
        start: {}
        prompt: {}
        text_digest: {}
        looping: {}
    warnings: {}
    synthetic: {}
    seconds: {}
    inputs:
      name: {}
      reference: {}
      identity: {}
      file: {}
    workload:
      prompts: {}
      prompts_digest: {}
      categories: {}
      max_tokens: {}
      temperature: {}
      top_p: {}
      thinking: {}
      depth: {}
      concurrency: {}
    engine:
      name: {}
      version: {}
      devices: {}
      flags: {}
    hardware:
      system: {}
      cpu: {}
      cpu_threads: {}
      cpu_max_clock_mhz: {}
      cpu_governor: {}
      memory_bytes: {}
      gpus:
        name: {}
        memory_bytes: {}
        driver: {}
        max_clock_mhz: {}
        max_memory_clock_mhz: {}
        power_limit_watts: {}
        default_power_limit_watts: {}
sweep:
  format: {}
  specdec: {}
  created: {}
  trials:
    id: {}
    method: {}
    n_max: {}
    settings: {}
    tokens_per_second: {}
    prompt_tokens_per_second: {}
    speedup: {}
    speedup_interval: {}
    acceptance_rate: {}
    mean_accepted_length: {}
    accepted_at: {}
    error: {}
    speed_by_start: {}
    request_seconds: {}
    break_even_ratio: {}
    categories:
      tokens_per_second: {}
      speedup: {}
      acceptance_rate: {}
    peak_ram_bytes: {}
    peak_vram_bytes: {}
    drafter: {}
    command: {}
    placements: {}
    samples:
      prompt_tokens: {}
      prompt_seconds: {}
      tokens: {}
      timed_tokens: {}
      seconds: {}
      drafted: {}
      accepted: {}
      rounds: {}
      accepted_at: {}
      start: {}
      prompt: {}
      text_digest: {}
      looping: {}
  recommendation:
    trial: {}
    method: {}
    n_max: {}
    verdict: {}
    best_drafting: {}
    baseline: {}
    ties: {}
  estimates:
    id: {}
    method: {}
    n_max: {}
    estimated_speedup: {}
    estimated_accepted_length: {}
    samples:
      prompt_tokens: {}
      prompt_seconds: {}
      tokens: {}
      timed_tokens: {}
      seconds: {}
      drafted: {}
      accepted: {}
      rounds: {}
      accepted_at: {}
      start: {}
      prompt: {}
      text_digest: {}
      looping: {}
  warnings: {}
  synthetic: {}
  seconds: {}
  inputs:
    name: {}
    reference: {}
    identity: {}
    file: {}
  workload:
    prompts: {}
    prompts_digest: {}
    categories: {}
    max_tokens: {}
    temperature: {}
    top_p: {}
    thinking: {}
    depth: {}
    concurrency: {}
  engine:
    name: {}
    version: {}
    devices: {}
    flags: {}
  hardware:
    system: {}
    cpu: {}
    cpu_threads: {}
    cpu_max_clock_mhz: {}
    cpu_governor: {}
    memory_bytes: {}
    gpus:
      name: {}
      memory_bytes: {}
      driver: {}
      max_clock_mhz: {}
      max_memory_clock_mhz: {}
      power_limit_watts: {}
      default_power_limit_watts: {}
verify:
  drafter: {}
  target: {}
  verdict: {}
  findings:
    check: {}
    severity: {}
    message: {}
    fix: {}
  engine: {}
  dialect: {}
  loads_in: {}
  files: {}
