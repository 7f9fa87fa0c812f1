fetch:
  argument 1: {value: true, repeats: false, required: false, default: null, name: '[DRAFTER]'}
  --target: {value: true, repeats: false, required: false, default: null}
  -t: {value: true, repeats: false, required: false, default: null}
  --json: {value: false, repeats: false, required: false, default: false}
convert:
  argument 1: {value: true, repeats: false, required: true, default: null, name: DRAFTER}
  --target: {value: true, repeats: false, required: false, default: null}
  -t: {value: true, repeats: false, required: false, default: null}
  --to: {value: true, repeats: false, required: false, default: null}
  --quant: {value: true, repeats: false, required: false, default: null}
  --causal: {value: false, repeats: false, required: false, default: null}
  --no-causal: {value: false, repeats: false, required: false, default: null}
  --self-contained: {value: false, repeats: false, required: false, default: false}
  --bits: {value: true, repeats: false, required: false, default: null}
  --tap-shift: {value: true, repeats: false, required: false, default: null}
  --output: {value: true, repeats: false, required: false, default: null}
  -o: {value: true, repeats: false, required: false, default: null}
  --force: {value: false, repeats: false, required: false, default: false}
  --server: {value: true, repeats: false, required: false, default: null}
  --python: {value: true, repeats: false, required: false, default: null}
  --save-recipe: {value: true, repeats: false, required: false, default: null}
  --yes: {value: false, repeats: false, required: false, default: false}
  -y: {value: false, repeats: false, required: false, default: false}
  --json: {value: false, repeats: false, required: false, default: false}
verify:
  argument 1: {value: true, repeats: false, required: true, default: null, name: DRAFTER}
  --target: {value: true, repeats: false, required: false, default: null}
  -t: {value: true, repeats: false, required: false, default: null}
  --source: {value: true, repeats: false, required: false, default: null}
  --for: {value: true, repeats: false, required: false, default: null}
  --server: {value: true, repeats: false, required: false, default: null}
  --deep: {value: false, repeats: false, required: false, default: false}
  --json: {value: false, repeats: false, required: false, default: false}
repair:
  argument 1: {value: true, repeats: false, required: true, default: null, name: DRAFTER}
  --target: {value: true, repeats: false, required: false, default: null}
  -t: {value: true, repeats: false, required: false, default: null}
  --source: {value: true, repeats: false, required: false, default: null}
  --for: {value: true, repeats: false, required: false, default: llama.cpp}
  --self-contained: {value: false, repeats: false, required: false, default: false}
  --output: {value: true, repeats: false, required: false, default: null}
  -o: {value: true, repeats: false, required: false, default: null}
  --force: {value: false, repeats: false, required: false, default: false}
  --json: {value: false, repeats: false, required: false, default: false}
inspect:
  argument 1: {value: true, repeats: false, required: true, default: null, name: MODEL}
  --json: {value: false, repeats: false, required: false, default: false}
sweep:
  argument 1: {value: true, repeats: true, required: false, default: null, name: DRAFTER}
  --target: {value: true, repeats: false, required: false, default: null}
  -t: {value: true, repeats: false, required: false, default: null}
  --target-weights: {value: true, repeats: false, required: false, default: null}
  --n-max: {value: true, repeats: false, required: false, default: null}
  --methods: {value: true, repeats: false, required: false, default: null}
  --draft-model: {value: true, repeats: true, required: false, default: null}
  --eagle3: {value: true, repeats: true, required: false, default: null}
  --quant: {value: true, repeats: false, required: false, default: null}
  --bits: {value: true, repeats: false, required: false, default: null}
  --causal: {value: false, repeats: false, required: false, default: null}
  --no-causal: {value: false, repeats: false, required: false, default: null}
  --self-contained: {value: false, repeats: false, required: false, default: false}
  --vary: {value: true, repeats: true, required: false, default: null}
  --prompts: {value: true, repeats: false, required: false, default: null}
  --system: {value: true, repeats: false, required: false, default: null}
  --max-tokens: {value: true, repeats: false, required: false, default: null}
  --temperature: {value: true, repeats: false, required: false, default: null}
  --top-p: {value: true, repeats: false, required: false, default: null}
  --thinking: {value: false, repeats: false, required: false, default: null}
  --no-thinking: {value: false, repeats: false, required: false, default: null}
  --depth: {value: true, repeats: false, required: false, default: null}
  --context: {value: true, repeats: false, required: false, default: null}
  --concurrency: {value: true, repeats: false, required: false, default: null}
  --budget: {value: true, repeats: false, required: false, default: null}
  --passes: {value: true, repeats: false, required: false, default: null}
  --fresh: {value: false, repeats: false, required: false, default: false}
  --engine: {value: true, repeats: false, required: false, default: null}
  --server: {value: true, repeats: true, required: false, default: null}
  --python: {value: true, repeats: true, required: false, default: null}
  --url: {value: true, repeats: true, required: false, default: null}
  --output: {value: true, repeats: false, required: false, default: null}
  -o: {value: true, repeats: false, required: false, default: null}
  --save-recipe: {value: true, repeats: false, required: false, default: null}
  --yes: {value: false, repeats: false, required: false, default: false}
  -y: {value: false, repeats: false, required: false, default: false}
  --json: {value: false, repeats: false, required: false, default: false}
export:
  argument 1: {value: true, repeats: false, required: false, default: null, name: RESULT}
  --for: {value: true, repeats: false, required: false, default: llama-server}
  --trial: {value: true, repeats: false, required: false, default: null}
  --into: {value: true, repeats: false, required: false, default: null}
  --name: {value: true, repeats: false, required: false, default: null}
  --json: {value: false, repeats: false, required: false, default: false}
report:
  argument 1: {value: true, repeats: true, required: false, default: null, name: FILE...}
  --output: {value: true, repeats: false, required: false, default: null}
  -o: {value: true, repeats: false, required: false, default: null}
  --to: {value: true, repeats: false, required: false, default: null}
  --unredacted: {value: false, repeats: false, required: false, default: false}
  --json: {value: false, repeats: false, required: false, default: false}
run:
  argument 1: {value: true, repeats: false, required: true, default: null, name: RECIPE}
  --locked: {value: false, repeats: false, required: false, default: false}
  --update: {value: false, repeats: false, required: false, default: false}
  --dry-run: {value: false, repeats: false, required: false, default: false}
  --fresh: {value: false, repeats: false, required: false, default: false}
  --allow: {value: true, repeats: true, required: false, default: null}
  --folder: {value: true, repeats: false, required: false, default: null}
  --server: {value: true, repeats: true, required: false, default: null}
  --python: {value: true, repeats: true, required: false, default: null}
  --output: {value: true, repeats: false, required: false, default: null}
  -o: {value: true, repeats: false, required: false, default: null}
  --yes: {value: false, repeats: false, required: false, default: false}
  -y: {value: false, repeats: false, required: false, default: false}
  --json: {value: false, repeats: false, required: false, default: false}
doctor:
  --server: {value: true, repeats: false, required: false, default: null}
  --json: {value: false, repeats: false, required: false, default: false}
cache:
  --clear: {value: true, repeats: true, required: false, default: null}
  --json: {value: false, repeats: false, required: false, default: false}
engine:
  install:
    --source: {value: true, repeats: false, required: false, default: null}
    --json: {value: false, repeats: false, required: false, default: false}
  list:
    --json: {value: false, repeats: false, required: false, default: false}
--version: {value: false, repeats: false, required: false, default: false}
--install-completion: {value: false, repeats: false, required: false, default: null}
--show-completion: {value: false, repeats: false, required: false, default: null}
