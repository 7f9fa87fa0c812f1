#!/bin/bash
ENGINE="/opt/engine/bin/llama-server"
WEIGHTS="/models/target.gguf"
OUTPUT="${TMPDIR:-/tmp}/engine.log"

echo "Bringing it up..."
"$ENGINE" --model "$WEIGHTS" --jinja -ngl 40 -c 4096 > "$OUTPUT" 2>&1 &

JOB=$!
sleep 1

if ps -p "$JOB" > /dev/null; then
    echo "Up, as process $JOB"
else
    echo "It stopped:"
    tail -5 "$OUTPUT"
    exit 1
fi
