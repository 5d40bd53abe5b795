"""Audio files as bytes: containers, samples and metadata."""
