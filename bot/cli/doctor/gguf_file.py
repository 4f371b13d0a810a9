"""Checks that a GGUF file is complete, without loading its model."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGUFReader, GGUFValueType


def is_complete(file: Path) -> bool:
    try:
        # The reader maps every tensor, so a truncated file raises an error.
        return bool(_Reader(file).tensors)
    except (ValueError, IndexError, KeyError, OverflowError, struct.error):
        return False


class _Reader(GGUFReader):
    """This reader skips arrays. The library takes 800 MB and 15 seconds to read a vocabulary."""

    def _get_field_parts(
        self, orig_offs: int, raw_type: int
    ) -> tuple[int, list[Any], list[int], list[GGUFValueType]]:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        data = self.data.data
        item_type, count = struct.unpack_from("<IQ", data, orig_offs)
        end = orig_offs + struct.calcsize("<IQ")
        if item_type == GGUFValueType.STRING:
            for _ in range(count):
                end += 8 + struct.unpack_from("<Q", data, end)[0]
        else:
            end += count * np.dtype(self.gguf_scalar_to_np[item_type]).itemsize
        return end - orig_offs, [], [], [GGUFValueType.ARRAY]
