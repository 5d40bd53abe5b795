"""The steps of a fit. Each turns audio into stages of a model."""
