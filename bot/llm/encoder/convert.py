"""This module converts a BERT or XLM-RoBERTa sentence encoder to GGUF, without torch.

The encoder must have a Unigram tokenizer, and must take the mean of its tokens' states.
"""

import base64
import json
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors import safe_open

from bot.llm.convert import translate_errors

FILES = ("config.json", "sentence_bert_config.json", "tokenizer.json", "model.safetensors")
_UNUSED_TENSORS = ("pooler.", "embeddings.position_ids")
_POSITIONS = "embeddings.position_embeddings.weight"
_WORDS = "embeddings.word_embeddings.weight"


def convert(source: Path, target: Path, name: str) -> None:
    """Write a 16-bit GGUF file from the FILES in `source`."""
    with translate_errors(name), closing(gguf.GGUFWriter(target, "bert")) as writer:
        config, limits, tokenizer = (json.loads((source / f).read_bytes()) for f in FILES[:3])
        length, layers = limits["max_seq_length"], config["num_hidden_layers"]
        writer.add_name(name)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
        writer.add_context_length(length)
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(layers)
        writer.add_head_count(config["num_attention_heads"])
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_token_type_count(config["type_vocab_size"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(gguf.PoolingType.MEAN)
        _add_vocabulary(writer, tokenizer)

        # XLM-RoBERTa numbers the positions from the one after its padding token's id.
        first = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
        rows = {
            _POSITIONS: slice(first, first + length),
            _WORDS: slice(len(tokenizer["model"]["vocab"])),
        }
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
        with safe_open(source / FILES[3], framework="numpy") as weights:
            for key in weights.keys():  # noqa: SIM118 (no dict)
                if not key.startswith(_UNUSED_TENSORS):
                    tensor = weights.get_tensor(key)[rows.get(key, slice(None))]
                    # Position and type embeddings are added to activations, which are 32-bit.
                    half = key == _WORDS or (tensor.ndim > 1 and key.startswith("encoder."))
                    stem, suffix = key.rsplit(".", 1)
                    converted = tensor.astype(np.float16 if half else np.float32)
                    writer.add_tensor(f"{names[stem]}.{suffix}", converted)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    texts, scores = zip(*tokenizer["model"]["vocab"], strict=True)
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    kinds = dict.fromkeys(special, gguf.TokenType.CONTROL) | {"<unk>": gguf.TokenType.UNKNOWN}
    writer.add_tokenizer_model("t5")  # This is llama.cpp's name for Unigram.
    writer.add_token_list(texts)
    writer.add_token_scores(scores)
    writer.add_token_types([kinds.get(text, gguf.TokenType.NORMAL) for text in texts])
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    writer.add_precompiled_charsmap(
        base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"])
    )
    writer.add_bos_token_id(special["<s>"])
    writer.add_eos_token_id(special["</s>"])
    writer.add_pad_token_id(special["<pad>"])
    writer.add_unk_token_id(special["<unk>"])
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
