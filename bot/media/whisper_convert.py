"""This module converts Whisper's safetensors to CTranslate2's 8-bit format, without torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec  # type: ignore[import-untyped]
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

Weights = dict[str, NDArray[np.float32]]


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    generation = json.loads((source / "generation_config.json").read_bytes())
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    _fill(spec, source / "model.safetensors")

    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    spec.register_vocabulary([tokenizer.id_to_token(n) for n in range(config["vocab_size"])])
    spec.register_file(str(source / "tokenizer.json"))

    spec.validate()
    spec.optimize("int8")
    target.mkdir()
    spec.save(str(target))


def _fill(spec: Any, file: Path) -> None:
    with safe_open(file, "numpy") as stored:
        names = stored.keys()
        weights = {name.removeprefix("model."): stored.get_tensor(name) for name in names}

    for name, stack in ("encoder", spec.encoder), ("decoder", spec.decoder):
        stack.position_encodings.encodings = weights[f"{name}.embed_positions.weight"]
        _norm(stack.layer_norm, weights, f"{name}.layer_norm")
        for number, layer in enumerate(stack.layer):
            at = f"{name}.layers.{number}"
            _attention(layer.self_attention, weights, f"{at}.self_attn", ["qkv"])
            if name == "decoder":
                _attention(layer.attention, weights, f"{at}.encoder_attn", ["q", "kv"])
            _norm(layer.ffn.layer_norm, weights, f"{at}.final_layer_norm")
            _linear(layer.ffn.linear_0, weights, f"{at}.fc1")
            _linear(layer.ffn.linear_1, weights, f"{at}.fc2")
    _linear(spec.encoder.conv1, weights, "encoder.conv1")
    _linear(spec.encoder.conv2, weights, "encoder.conv2")
    # The output layer is tied to the embeddings, and the file holds them once.
    embeddings = weights["decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings


def _attention(spec: Any, weights: Weights, name: str, groups: list[str]) -> None:
    """Fill an attention layer. CTranslate2 stores projections of one input as one matrix."""
    # Keys have no bias.
    weights[f"{name}.k_proj.bias"] = np.zeros_like(weights[f"{name}.v_proj.bias"])
    for linear, group in zip(spec.linear, [*groups, ["out"]], strict=True):
        _linear(linear, weights, *(f"{name}.{part}_proj" for part in group))
    _norm(spec.layer_norm, weights, f"{name}_layer_norm")


def _linear(spec: Any, weights: Weights, *names: str) -> None:
    spec.weight = np.concatenate([weights.pop(f"{name}.weight") for name in names])
    spec.bias = np.concatenate([weights.pop(f"{name}.bias") for name in names])


def _norm(spec: Any, weights: Weights, name: str) -> None:
    spec.gamma, spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]
