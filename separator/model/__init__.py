"""Fitted models: their stages, streaming and storage."""

from separator.model.fitted import Model
from separator.model.stream import Stream

__all__ = ["Model", "Stream"]
