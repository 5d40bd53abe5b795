"""Turn multi-microphone recordings into stems.

Arrays are channels first, time last. Names load on first use, so the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from separator.api import Separation as Separation
    from separator.api import fit as fit
    from separator.api import separate as separate
    from separator.errors import SeparatorError as SeparatorError
    from separator.methods.fastica import fastica as fastica
    from separator.model import Model as Model
    from separator.model.storage import load_model as load_model
    from separator.model.storage import save_model as save_model
    from separator.options import Options as Options

__version__ = "0.1.0"

_HOMES = {
    "Model": "model",
    "Options": "options",
    "Separation": "api",
    "SeparatorError": "errors",
    "fastica": "methods.fastica",
    "fit": "api",
    "load_model": "model.storage",
    "save_model": "model.storage",
    "separate": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'separator' has no attribute {name!r}")
    return getattr(import_module(f"separator.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
