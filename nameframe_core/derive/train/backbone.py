"""DINOv2, from its published weights.

transformers runs the same network, but only with fused attention or a whole matrix of it. In
bfloat16 on a CPU, both take over twice as long as the blocks of rows here.
"""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.base.documents import read_json
from nameframe_core.base.errors import InputError

PATCH = 14
_TAPS = 4  # layers, evenly spaced, whose tokens are the features
_ROWS_AT_ONCE = 256
_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def backbone_files(name: str) -> tuple[Path, Path]:
    """Its configuration and its weights."""
    names = "config.json", "model.safetensors"
    try:
        is_folder = Path(name).expanduser().is_dir()
        config, weights = (
            Path(name, file).expanduser() if is_folder else Path(hf_hub_download(name, file))
            for file in names
        )
    except Exception as error:  # the client raises errors of many kinds
        raise InputError(
            f"The backbone {name} is no folder, and could not be downloaded "
            f"({type(error).__name__}). With no network, give --backbone a folder that holds its "
            f"{' and '.join(names)}."
        ) from None
    kind = read_json(config)
    is_plain = isinstance(kind, dict) and kind.get("model_type") == "dinov2"
    if not (is_plain and kind.get("patch_size") == PATCH) or kind.get("use_swiglu_ffn"):
        raise InputError(f"The backbone {name} is not DINOv2 small, base or large.")
    if not weights.is_file():
        raise InputError(f"{weights} does not exist. Download it beside {config.name}.")
    return config, weights


class Backbone(nn.Module):
    """From images of whole patches, with values up to 255, to a vector for each patch.

    It is frozen, but for the last `tuned` layers.
    """

    def __init__(self, files: tuple[Path, Path], tuned: int = 0) -> None:
        super().__init__()
        config, weights = read_json(files[0]), load_file(files[1])
        self._heads, self._layers = config["num_attention_heads"], config["num_hidden_layers"]
        self._width = config["hidden_size"]
        self._taps = {self._layers * (n + 1) // _TAPS for n in range(_TAPS)} - {0}
        self.channels = self._width * len(self._taps)
        places = weights.pop("embeddings.position_embeddings")[0]
        square = places[1:].T.unflatten(1, (round(len(places) ** 0.5), -1))
        weights |= {"first": weights["embeddings.cls_token"] + places[0], "places": square[None]}
        weights |= {"mean": torch.tensor(_MEAN), "deviation": torch.tensor(_DEVIATION)}
        last = tuple(f"encoder.layer.{self._layers - n - 1}." for n in range(tuned))
        for name, value in weights.items():
            if name.startswith(last):
                self.register_parameter(name.replace(".", "_"), nn.Parameter(value))
            else:
                self.register_buffer(name.replace(".", "_"), value, persistent=False)

    def _weights(self, name: str) -> tuple[Tensor, Tensor]:
        return getattr(self, f"{name}_weight"), getattr(self, f"{name}_bias")

    def forward(self, images: Tensor) -> Tensor:
        pixels = (images.to(self.mean.dtype) - self.mean[:, None, None]) / self.deviation[
            :, None, None
        ]
        patches = functional.conv2d(
            pixels, *self._weights("embeddings_patch_embeddings_projection"), PATCH
        )
        grid = tuple(patches.shape[2:])
        places = functional.interpolate(self.places.float(), grid, mode="bicubic")
        tokens = (patches + places.to(self.places.dtype)).flatten(2).mT
        tokens, tapped = torch.cat([self.first.expand(tokens.shape[0], -1, -1), tokens], dim=1), []
        for layer in range(self._layers):
            tokens = self._block(f"encoder_layer_{layer}", tokens)
            if layer + 1 in self._taps:
                tapped.append(functional.layer_norm(tokens[:, 1:].float(), (self._width,)))
        return torch.cat(tapped, dim=2).unflatten(1, grid)

    def _block(self, name: str, tokens: Tensor) -> Tensor:
        def normed(part: str) -> Tensor:
            return functional.layer_norm(
                tokens, (self._width,), *self._weights(f"{name}_{part}"), 1e-6
            )

        def linear(part: str, values: Tensor) -> Tensor:
            return functional.linear(values, *self._weights(f"{name}_{part}"))

        state = normed("norm1")
        query, key, value = (
            linear(f"attention_attention_{part}", state)
            .unflatten(2, (self._heads, -1))
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = linear(
            "attention_output_dense", _attend(query, key, value).transpose(1, 2).flatten(2)
        )
        tokens = tokens + attended * getattr(self, f"{name}_layer_scale1_lambda1")
        widened = functional.gelu(linear("mlp_fc1", normed("norm2")))
        return tokens + linear("mlp_fc2", widened) * getattr(self, f"{name}_layer_scale2_lambda1")


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.is_cuda or query.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(query, key, value)
    if query.shape[2] <= _ROWS_AT_ONCE:
        return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=3) @ value
    heads = (
        each.flatten(0, 1).contiguous() for each in (query * query.shape[-1] ** -0.5, key, value)
    )
    rows = [
        (block @ keys.T).softmax(dim=1) @ values
        for queries, keys, values in zip(*heads, strict=True)
        for block in queries.split(_ROWS_AT_ONCE)
    ]
    return torch.cat(rows).reshape(query.shape)
