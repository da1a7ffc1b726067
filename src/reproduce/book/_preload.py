"""Imported only by the fork server: the libraries that every kernel inherits.

The package itself is excluded, so that a kernel runs the source that its cache key describes.
"""

import gc
import os
import signal
from importlib import import_module

LIBRARIES = ["ipykernel.kernelapp", "ipykernel.debugger", "numba", "pandas", "fontTools.subset"]
LIBRARIES += ["sklearn.cluster", "sklearn.datasets", "sklearn.model_selection"]
LIBRARIES += ["matplotlib.figure", "matplotlib.backends.backend_pdf"]

signal.signal(signal.SIGINT, signal.SIG_IGN)  # The build process handles Ctrl-C.
os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # debugpy would warn about frozen modules.
# matplotlib and pandas choose these two defaults on import, which here precedes the kernel.
os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
import_module("pandas").set_option("display.max_columns", 20)
for library in LIBRARIES:
    import_module(library)
gc.freeze()  # A collection in a kernel would otherwise traverse and copy all of these objects.
