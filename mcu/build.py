"""Compiles a device's plan to firmware."""

from collections.abc import Iterable

from runner.frontend.errors import UnsupportedError
from runner.frontend.graph.tensor import is_float
from runner.kernels.arguments import Address, Block, Scratch, Variant
from runner.mcu.elf import ObjectFile
from runner.mcu.glue import Helper, compile_firmware
from runner.mcu.image import FUNCTION_PREFIX, Firmware, StepSummary
from runner.mcu.runtime import HELPERS, Spelling, restore
from runner.mcu.steps import Tabulated, tabulate
from runner.planner.plan import Plan
from runner.scheduler.assembly import slots_of, summarize
from runner.scheduler.native import workers
from runner.scheduler.native.routines import kernel_symbol, lowered_kernels
from runner.scheduler.program import aligned_bytes
from runner.scheduler.progress import tracked

_RESTORE = Variant.of(
    restore, (Address(Scratch(), "uint8"), Address(Block(aligned_bytes(0)), "uint8"), 0, 0)
)


def build_firmware(plan: Plan, name: str = "model") -> Firmware:
    tabulated = tabulate(plan)
    # Which helpers are needed shows only once LLVM has picked its instructions.
    code = _compile(plan, name, tabulated, ())
    if missing := ObjectFile(code).undefined():
        _refuse_unless_helpers(plan, tabulated, missing)
        code = _compile(plan, name, tabulated, missing)
    elf = ObjectFile(code)
    assert not elf.undefined(), f"a helper needs {elf.undefined()}"
    tensors = (x for layer in plan.layers for x in (*layer.node.inputs, *layer.node.outputs))
    return Firmware(
        name=name,
        target=plan.target.name,
        arena_bytes=plan.arena_bytes,
        flash_bytes=elf.flash_bytes,
        has_floats=any(is_float(x.dtype) for x in tensors),
        inputs=slots_of(plan, plan.graph.inputs.items()),
        outputs=slots_of(plan, plan.graph.outputs.items()),
        layers=list(map(summarize, plan.layers, plan.live_bytes)),
        steps=[StepSummary(step.layer, step.launch.fault) for step in plan.steps],
        code=code,
    )


def _variant(spelling: Spelling) -> Variant:
    return Variant.of(spelling.function, (0,) * len(spelling.operands) + spelling.results[0])


def _compile(plan: Plan, name: str, tabulated: Tabulated, helper_names: Iterable[str]) -> bytes:
    spellings = {symbol: HELPERS[symbol] for symbol in helper_names}
    helpers = {
        symbol: Helper(kernel_symbol(_variant(spelling)), *spelling[1:])
        for symbol, spelling in spellings.items()
    }
    variants = [routine.variant for routine in tabulated.routines]
    variants += [*map(_variant, spellings.values()), *[_RESTORE] * bool(plan.graph.states)]
    kernels = list(lowered_kernels(variants).values())
    job = (name, tabulated.source, kernel_symbol(_RESTORE), helpers, kernels, plan.target)
    [code] = tracked(workers.run_all(compile_firmware, [job]), "Compiling firmware", 1)
    return code


def _refuse_unless_helpers(plan: Plan, tabulated: Tabulated, missing: dict[str, str]) -> None:
    """What has no helper is floating point. In software it would be too slow to be of use."""
    for symbol, function in missing.items():
        if symbol in HELPERS:
            continue
        layer = plan.layers[tabulated.first_layers[int(function.removeprefix(FUNCTION_PREFIX))]]
        problem = f"{plan.target.name} cannot run layer {layer.node.name!r}: it needs"
        if plan.target.has_fpu:
            raise UnsupportedError(f"{problem} double precision ({symbol}), which the core lacks")
        raise UnsupportedError(
            f"{problem} floating point ({symbol}), and the core has no FPU; use an integer model, "
            "with --quantized-io if only its inputs and outputs are floats"
        )
