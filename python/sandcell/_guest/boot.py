"""The script that the host starts, which becomes the keeper. Its arguments are the preloads."""

import os
import sys
from importlib import import_module

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    # An empty stand-in for the package, whose real `__init__.py` would load the host's library.
    package = type(sys)("_sandcell")
    package.__path__ = [os.path.dirname(folder)]
    sys.modules[package.__name__] = package
    try:
        native = import_module("_sandcell._guest._native")
    except ImportError as error:
        sys.exit(
            f"cannot load {folder}/_native.abi3.so, the library that cells need ({error}); "
            "reinstall sandcell, or in a checkout run `make build`"
        )
    # The keeper stays small: it imports nothing else, and only a template returns from `keep`.
    template = native.keep()
    import_module("_sandcell._guest.none_hash").install()
    import_module("_sandcell._guest.template").main(template, sys.argv[1:])
