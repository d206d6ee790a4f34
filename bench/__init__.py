"""Measures anneal beside llama.cpp and ik_llama.cpp. Run it with `make bench`."""
