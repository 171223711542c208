"""For each rewrite, small graphs that need it, and the ops that they should end as.

Each file has the cases of the file of the same name in frontend/rewrites.
"""

import pkgutil
from importlib import import_module

from tests.frontend.rewrites.cases.shared import CASES as CASES

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
