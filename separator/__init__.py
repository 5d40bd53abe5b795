"""Turn multi-microphone recordings into stems.

Arrays are channels first, time last. The public names load on first use, so that the command line starts
quickly.
"""

lazy from separator import estimator
lazy from separator.alignment import Alignment, align
lazy from separator.api import Separation, fit, separate
lazy from separator.errors import SeparatorError
lazy from separator.methods.fastica import fastica
lazy from separator.model import Model
lazy from separator.model.storage import load_model, save_model
lazy from separator.options import Options

__version__ = "0.2.0"

__all__ = [
    "Alignment",
    "Model",
    "Options",
    "Separation",
    "SeparatorError",
    "align",
    "estimator",
    "fastica",
    "fit",
    "load_model",
    "save_model",
    "separate",
]
