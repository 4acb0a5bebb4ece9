"""Installs devprof's hooks. Python runs this file as it starts.

Every Python that the program starts runs it, so even the oldest must be able to read it.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))

if sys.hexversion >= 0x03080000:
    import _devprof_python

    _devprof_python.install(_FOLDER)

# This file hides any `sitecustomize` of the environment, which must still run.
_THIS_MODULE = sys.modules.pop("sitecustomize")
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
try:
    import sitecustomize  # noqa: F401
except ImportError as failure:
    sys.modules["sitecustomize"] = _THIS_MODULE
    if getattr(failure, "name", "sitecustomize") != "sitecustomize":
        raise
