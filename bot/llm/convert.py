"""This module converts Llama, SmolLM3 and Idefics3 (SmolVLM) safetensors to GGUF, without torch."""

import json
import math
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (adds bfloat16, the weights' type, to numpy)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from bot import processes
from bot.errors import OperatorError

WEIGHTS = "model*.safetensors"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS)
VISION_FILES = ("preprocessor_config.json", *FILES)
OPTIONAL_FILES = ("chat_template.jinja",)
_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
_PROJECTOR = ("model.vision_model.", "model.connector.")


def convert(source: Path, target: Path, name: str, pretokenizer: str) -> None:
    """Write a 16-bit GGUF file from the FILES in `source`, holding one tensor at a time."""
    with translate_errors(name):
        config = json.loads((source / "config.json").read_bytes())
        config = config.get("text_config", config)
        kind, layers = config["model_type"], config["num_hidden_layers"]
        if kind not in _ARCHITECTURES or config.get("rope_scaling"):
            raise OperatorError(f"{name} cannot be converted: it is not a plain Llama or SmolLM3.")
        names = gguf.get_tensor_name_map(_ARCHITECTURES[kind], layers)
        heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
        with closing(gguf.GGUFWriter(target, kind)) as writer:
            writer.add_name(name)
            _add_shape(writer, config)
            _add_vocabulary(writer, source, pretokenizer)
            _write(writer, source, names, heads, projector=False)


def convert_projector(source: Path, target: Path, name: str, image_side: int) -> None:
    """Write the 16-bit projector of an Idefics3 model, from the VISION_FILES in `source`."""
    with translate_errors(name), closing(gguf.GGUFWriter(target, "clip")) as writer:
        writer.add_name(name)
        config = json.loads((source / "config.json").read_bytes())
        pixels = json.loads((source / "preprocessor_config.json").read_bytes())
        vision = config["vision_config"]
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
        writer.add_vision_projector_scale_factor(config["scale_factor"])
        writer.add_vision_preproc_image_size(image_side)
        writer.add_vision_image_mean(pixels["image_mean"])
        writer.add_vision_image_std(pixels["image_std"])
        writer.add_vision_image_size(vision["image_size"])
        writer.add_vision_patch_size(vision["patch_size"])
        writer.add_vision_embedding_length(vision["hidden_size"])
        writer.add_vision_feed_forward_length(vision["intermediate_size"])
        writer.add_vision_block_count(vision["num_hidden_layers"])
        writer.add_vision_head_count(vision["num_attention_heads"])
        writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
        writer.add_vision_use_gelu(True)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
        _write(writer, source, names, {}, projector=True)


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, SafetensorError) as error:
        raise OperatorError(f"{name} cannot be converted: {error!r} in its files.") from error


def quantize(source: Path, target: Path, quantization: str) -> None:
    command = ("bot.llm.worker.quantize", source, target, quantization)
    stderr_tail = ""
    with (
        # The child stays in this session, so that closing the terminal also stops it.
        processes.start(*command, stderr=subprocess.PIPE, new_session=False) as child,
        tqdm(desc="Quantizing", unit=" tensors", disable=None) as bar,
    ):
        try:
            for output in child.stderr or ():
                line = output.decode(errors="replace")
                stderr_tail = line.strip() or stderr_tail
                if step := re.match(r"\[ *(\d+)/ *(\d+)\]", line):
                    bar.total = int(step[2])
                    bar.update(int(step[1]) - bar.n)
        except BaseException:
            child.kill()
            raise
    if child.returncode:
        raise OperatorError(f"Quantizing failed with status {child.returncode}: {stderr_tail}")


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_vocabulary(writer: gguf.GGUFWriter, source: Path, pretokenizer: str) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = {n: (text, gguf.TokenType.NORMAL) for text, n in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    texts, kinds = zip(*(tokens[n] for n in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pretokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(source, load_merges=True)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _write(
    writer: gguf.GGUFWriter,
    source: Path,
    names: gguf.TensorNameMap,
    heads: dict[str, int],
    *,
    projector: bool,
) -> None:
    with ExitStack() as stack:
        files = sorted(source.glob(WEIGHTS))
        shards = [stack.enter_context(safe_open(file, framework="numpy")) for file in files]
        shard_of = {key: shard for shard in shards for key in shard.keys()}  # noqa: SIM118 (no dict)
        types: dict[str, np.dtype[Any]] = {}
        for key, shard in shard_of.items():
            if key.startswith(_PROJECTOR) != projector:
                continue
            shape = shard.get_slice(key).get_shape()
            # A projector's embeddings are added to activations, which are 32-bit.
            half_precision = len(shape) > 1 and ".embeddings." not in key
            types[key] = dtype = np.dtype(np.float16 if half_precision else np.float32)
            stem, suffix = key.replace(".text_model.", ".").rsplit(".", 1)
            size = math.prod(shape) * dtype.itemsize
            writer.add_tensor_info(f"{names[stem]}.{suffix}", shape, dtype, size)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for key, dtype in tqdm(types.items(), desc="Converting", unit=" tensors", disable=None):
            tensor = shard_of[key].get_tensor(key).astype(dtype)
            if count := heads.get(key.split(".")[-2]):
                tensor = _interleave(tensor, count)
            writer.write_tensor_data(tensor)


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorder the rows of a query or key matrix for llama.cpp's rotary position embedding.

    Transformers pairs the first half of each head with the second half, whereas llama.cpp pairs
    neighbouring rows.
    """
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)
