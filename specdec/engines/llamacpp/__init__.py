"""The llama-server of llama.cpp or of ik_llama.cpp."""
