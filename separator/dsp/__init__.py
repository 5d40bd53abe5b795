"""The STFT, threads and compiled kernels."""
