SpecdecError: {}
__version__: {}
cache:
  clear: {default: null, position: 0}
convert:
  drafter: {required: true, position: 0}
  target: {default: null, position: 1}
  to: {default: null}
  quant: {default: null}
  causal: {default: null}
  self_contained: {default: false}
  bits: {default: null}
  tap_shift: {default: null}
  output: {default: null}
  force: {default: false}
  server: {default: null}
  python: {default: null}
  save_recipe: {default: null}
  'yes': {default: false}
doctor:
  server: {default: null, position: 0}
export:
  result: {default: null, position: 0}
  server: {default: llama-server, position: 1}
  trial: {default: null}
  name: {default: null}
  into: {default: null}
fetch:
  drafter: {default: null, position: 0}
  target: {default: null, position: 1}
inspect:
  model: {required: true, position: 0}
listening:
  listener: {required: true, position: 0}
repair:
  drafter: {required: true, position: 0}
  target: {default: null, position: 1}
  source: {default: null}
  engine: {default: llama.cpp}
  self_contained: {default: false}
  output: {default: null}
  force: {default: false}
report:
  inputs: {default: null, position: 0}
  output: {default: null}
  to: {default: null}
  unredacted: {default: false}
run:
  recipe: {required: true, position: 0}
  locked: {default: false}
  update: {default: false}
  dry_run: {default: false}
  fresh: {default: false}
  allow: {default: null}
  folder: {default: null}
  server: {default: null}
  python: {default: null}
  engine_flags: {default: null}
  output: {default: null}
  'yes': {default: false}
sweep:
  drafter: {default: null, position: 0}
  target: {default: null, position: 1}
  server: {default: null}
  output: {default: null}
  save_recipe: {default: null}
  'yes': {default: false}
verify:
  drafter: {required: true, position: 0}
  target: {default: null, position: 1}
  source: {default: null}
  engine: {default: null}
  server: {default: null}
  deep: {default: false}
