"""This program quantizes a GGUF file: `python -m bot.llm.worker.quantize SOURCE TARGET TYPE`.

It runs in its own process because the llama.cpp call takes minutes and cannot be interrupted.
"""

import ctypes
import os
import sys


def main(source: str, target: str, quantization: str) -> int:
    import llama_cpp

    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantization}")
    params.max_buf_size = 256 * 2**20
    status: int = llama_cpp.llama_model_quantize(
        os.fsencode(source), os.fsencode(target), ctypes.pointer(params)
    )
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
