#!/usr/bin/env bash
# Brings up the chat model by hand.

WORK="${TMPDIR:-/tmp}/llm"
LLAMA_CACHE="${WORK}/downloads"
WEIGHTS=/models/target.gguf
mkdir -p "$LLAMA_CACHE" "${WORK}/notes"

export LLAMA_CACHE
export LLAMA_ARG_CTX_SIZE=2048

exec /opt/engine/bin/llama-server \
  --host 127.0.0.1 \
  --port 8173 \
  --n-gpu-layers -1 \
  --model "${WEIGHTS}"
