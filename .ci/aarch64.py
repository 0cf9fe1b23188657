"""On any CPU, compile every kernel, without x86's own instructions, to AArch64 machine code. None is run."""

import os
import sys
from importlib import import_module
from pkgutil import walk_packages
from tempfile import TemporaryDirectory

TRIPLE = "aarch64-unknown-linux-gnu"


def main() -> None:
    from llvmlite import binding

    from netlet import kernels
    from netlet.kernels import vectors
    from netlet.kernels.compiler import Kernel

    vectors.IS_X86, vectors.REGISTER_COUNT = False, 32
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine()
    modules = [
        import_module(module_info.name) for module_info in walk_packages(kernels.__path__, "netlet.kernels.")
    ]
    kernels_by_name = {
        x.name: x for module in modules for x in vars(module).values() if isinstance(x, Kernel)
    }
    size = 0
    for name, kernel in kernels_by_name.items():
        for dtype in ("float32", "float64"):
            code = kernel._build(dtype, None)[1].library.get_llvm_str()
            if "llvm.x86" in code:
                sys.exit(f"{name} uses an instruction that only x86 has")
            module = binding.parse_assembly(code)
            module.triple, module.data_layout = TRIPLE, str(machine.target_data)
            size += len(machine.emit_object(module))
    print(f"{len(kernels_by_name)} kernels compile for {TRIPLE} in both types of float, to {size:,} bytes")


if __name__ == "__main__":
    with TemporaryDirectory() as cache:  # code for one CPU must not be kept under another's name
        os.environ |= {"NETLET_CACHE_DIR": cache, "NETLET_VECTOR_BITS": "128", "NUMBA_CPU_NAME": "generic"}
        main()
