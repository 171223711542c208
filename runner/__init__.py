"""Runner: a neural-network runtime for people who put models on small devices."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.accuracy import evaluate as evaluate
    from runner.comparison import compare as compare
    from runner.conversion import convert as convert
    from runner.firmware import emulate as emulate
    from runner.firmware import export as export
    from runner.frontend.errors import BudgetError as BudgetError
    from runner.frontend.errors import FirmwareError as FirmwareError
    from runner.frontend.errors import InputError as InputError
    from runner.frontend.errors import ModelError as ModelError
    from runner.frontend.errors import OptionError as OptionError
    from runner.frontend.errors import RunnerError as RunnerError
    from runner.frontend.errors import UnsupportedError as UnsupportedError
    from runner.inspection import inspect as inspect
    from runner.model import Model as Model
    from runner.model import load as load
    from runner.npu import npu_placement as npu_placement
    from runner.offline_plan import export_tflite as export_tflite

# Each name is imported when first used, so that `--help` and the compiler's workers start quickly.
_HOMES = {
    "BudgetError": "runner.frontend.errors",
    "FirmwareError": "runner.frontend.errors",
    "InputError": "runner.frontend.errors",
    "ModelError": "runner.frontend.errors",
    "OptionError": "runner.frontend.errors",
    "RunnerError": "runner.frontend.errors",
    "UnsupportedError": "runner.frontend.errors",
    "Model": "runner.model",
    "compare": "runner.comparison",
    "emulate": "runner.firmware",
    "evaluate": "runner.accuracy",
    "export": "runner.firmware",
    "export_tflite": "runner.offline_plan",
    "inspect": "runner.inspection",
    "convert": "runner.conversion",
    "load": "runner.model",
    "npu_placement": "runner.npu",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
