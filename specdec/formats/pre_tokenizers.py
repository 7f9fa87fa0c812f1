"""The pre-tokenizers that the llama.cpp which specdec builds has names for. A test holds this to its source."""

_NAMES = """
    a.x-4.0 afmoe bailingmoe bailingmoe2 bloom chameleon chatglm-bpe codeshell cohere2moe command-r dbrx
    deepseek-coder deepseek-llm deepseek-r1-qwen deepseek-v3 default domyn-edge domyn-small exaone exaone-moe
    exaone4 f2llmv2 falcon falcon-h1 falcon3 flint gemma4 gigachat glm4 glm5 gpt-2 gpt-4o gpt3-finnish
    granite-docling granite-embed-multi-311m granite-embed-multi-97m grok-2 hunyuan hunyuan-dense hy_v4 inkling2
    jais jais-2 jina-de jina-es jina-v1-en jina-v2-code jina-v2-de jina-v2-es jina-v5-nano joyai-llm k2-horizon
    kanana2 kimi-k2 kormo laguna lfm2 llada-moe llama-bpe llama-v3 llama3 llama4 megrez mellum mellum2 midm-2.0
    minerva-7b minicpm5 minimax-m2 mmbert modern-bert mpt nemotron-3.5-embed olmo phi-2 pixtral poro-chat qwen2
    qwen35 refact roberta-bpe sarvam-moe seed-coder smaug-bpe smollm solar-open soprano spark2_5 stablelm2 starcoder
    superbpe talkie tekken tekken-num3 tiny_aya trillion ufakzeka viking whitespace youtu zonos3
"""
KNOWN = frozenset(_NAMES.split())
