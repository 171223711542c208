"""Microcontroller cores, as data. A new one is one more line of DEVICES."""

from dataclasses import dataclass

from runner.kernels.targets import Target


@dataclass(frozen=True, kw_only=True)
class Device(Target):
    megahertz: int  # of a typical part: the clock that estimates assume unless told another

    @property
    def has_fpu(self) -> bool:
        return self.triple.endswith("eabihf")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith("thumb")


def _core(name: str, triple: str, features: str, megahertz: int, cpu: str = "") -> Device:
    extensions = features.split(",")
    lanes, registers = (4, 8) if "+mve.fp" in extensions else (1, 32)
    primitives = "arm" if "+dsp" in extensions else "portable"
    vectors = (lanes, registers, primitives)
    return Device(name, triple, cpu or name, features, *vectors, None, True, megahertz=megahertz)


# Double precision is optional on the M7 and the M55, so it is never used.
DEVICES = {
    device.name: device
    for device in (
        _core("cortex-m0plus", "thumbv6m-none-eabi", "+strict-align", 125),
        _core("cortex-m4", "thumbv7em-none-eabihf", "+dsp", 120),
        _core("cortex-m7", "thumbv7em-none-eabihf", "+dsp,-fp64", 280),
        _core("cortex-m33", "thumbv8m.main-none-eabihf", "+dsp", 160),
        _core("cortex-m55", "thumbv8.1m.main-none-eabihf", "+dsp,+mve.fp,-fp64", 400),
        _core("rv32imc", "riscv32-unknown-elf", "+m,+c", 160, cpu="generic-rv32"),
    )
}
