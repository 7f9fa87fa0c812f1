"""llama.cpp and its fork ik_llama.cpp: their programs, flags and logs."""
