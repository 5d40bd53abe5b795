"""The STFT, overlap-save, frequency bands, threads and compiled kernels."""
