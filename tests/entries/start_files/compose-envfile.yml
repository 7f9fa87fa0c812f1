services:
  engine:
    # image: example/engine-rocm:older
    image: example/llama.cpp-rocm:full
    command: [
      "--server",
      "--model", "/models/target.gguf",
      "--gpu-layers", "all",
      # "--ctx-size", "2048",  # now in the file below
      "--host", "0.0.0.0"
    ]
    devices:
      - /dev/dri:/dev/dri
    env_file:
      - ./compose-envfile.env
    ports:
      - "8185:8080"
    volumes:
      - /models:/models
