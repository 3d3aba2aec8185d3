"""Ennui: normative models of cognitive fatigue and boredom, at C speed."""

import lazy_loader

__version__ = "0.4.0"

# The names of __init__.pyi are imported when first used, so a command pays only for what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
