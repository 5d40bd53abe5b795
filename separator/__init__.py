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

__version__ = "0.1.0"

_HOMES = {
    "Model": "model",
    "Separation": "api",
    "SeparatorError": "errors",
    "fastica": "methods.fastica",
    "fit": "api",
    "separate": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'separator' has no attribute {name!r}")
    return getattr(import_module(f"separator.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
