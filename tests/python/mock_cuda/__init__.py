"""CUDA libraries that compute next to nothing, over which ONNX Runtime's real CUDA provider runs with no GPU.

They show what is copied, planned and launched, and never numbers or speed. Every result is zeros, but that of the
start-up trial. So they are a sound GPU for blank frames, and a broken one for all others.

    MOCK_CUDA_GPUS        how many there are
    MOCK_CUDA_MIB         the memory of each
    MOCK_CUDA_CAPABILITY  such as 70 for a V100
    MOCK_CUDA_BROKEN_GPU  the number of one that gets the trial wrong too
    MOCK_CUDA_RENDEZVOUS  how many must have begun an fp16 convolution before any finishes one
    MOCK_CUDA_LOG         the file of events, each a line of its kind, its GPU and its details
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
WHEELS = Path(sys.prefix) / "gpu-wheels"
VERSIONS = ["1.32", "1.28"]
LIBRARIES = ["cuda.so.1", "cudart.so.13", "cublas.so.13", "cublasLt.so.13", "curand.so.10", "cudnn.so.9"]
# The runtime's wheel has the header of the types, but not the compiler's header that it includes.
MACROS = ["__device_builtin__", "__host__", "__device__", "CUDARTAPI", "CUDART_CB"]
ALIGNMENTS = ["__align__", "__builtin_align__"]
# framelake calls these, and not every provider does.
DRIVER_CALLS = ["cuInit", "cuDevicePrimaryCtxRelease_v2"]


def symbols(*arguments):
    listing = subprocess.run(["nm", *arguments], check=True, capture_output=True, text=True).stdout
    return [line.split()[-1] for line in listing.splitlines() if line.startswith((" ", "0"))]


def build(folder, version, compiler):
    """Gives the variables with which framelake finds a GPU, and runs that version of the provider on it."""
    capi = WHEELS / f"onnxruntime-gpu=={version}/onnxruntime/capi"
    provider = capi / "libonnxruntime_providers_cuda.so"
    (folder / "crt").mkdir()
    definitions = [*MACROS, "__inline__ inline", *(f"{name}(n) __attribute__((aligned(n)))" for name in ALIGNMENTS)]
    (folder / "crt/host_defines.h").write_text("".join(f"#define {definition}\n" for definition in definitions))
    headers = WHEELS / "nvidia-cuda-runtime==13/nvidia/cu13/include"

    def compile(*arguments):
        subprocess.run([compiler, "-fPIC", "-O1", "-I.", f"-I{headers}", *arguments], cwd=folder, check=True)

    compile("-c", HERE / "cuda.c", HERE / "cudnn.c")
    # Every other function that the provider links to, or looks up in cuDNN by name, succeeds and does nothing.
    linked = [name.partition("@") for name in symbols("--dynamic", "--undefined-only", provider)]
    linked = {name: library for name, _, library in linked if re.match("_*cu", name)}
    looked_up = {name.decode() for name in re.findall(rb"cudnn[A-Z]\w+(?=\0)", provider.read_bytes())}
    missing = {*linked, *looked_up, *DRIVER_CALLS} - set(symbols("--defined-only", *folder.glob("*.o")))
    (folder / "rest.c").write_text("".join(f"int {name}(void) {{ return 0; }}\n" for name in sorted(missing)))

    # One library has all the names, so that they share its state. Each function has its library's name as its version.
    def exports(library):
        return "".join(f"{name}; " for name, own in linked.items() if own == library)

    versions = "".join(f"{library} {{ {exports(library)}}};\n" for library in set(linked.values()) - {""})
    (folder / "versions").write_text(versions)
    compile("-shared", "cuda.o", "cudnn.o", "rest.c", "-Wl,--version-script=versions", "-o", "mock.so")
    for library in LIBRARIES:
        (folder / f"lib{library}").symlink_to("mock.so")
    (folder / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Mock'\n")
    (folder / "nvidia-smi").chmod(0o755)
    library = next(capi.glob("libonnxruntime.so.*"))
    return dict(ORT_DYLIB_PATH=str(library), LD_LIBRARY_PATH=str(folder), PATH=str(folder), CUDA_VISIBLE_DEVICES="0,1")
