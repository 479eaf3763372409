"""Whole models. `model` is a file, a folder or a Hugging Face name; each has a queue of its own."""

import os
import secrets
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from outboard import _core
from outboard._device import Device
from outboard._errors import ArgumentError
from outboard._resource import Resource

Location = str | os.PathLike[str]


def _name_of(device: Device | str | None) -> str | None:
    return device.properties.name if isinstance(device, Device) else device


def _path_of(location: Location | None) -> str | None:
    return None if location is None else os.fspath(location)


class Generator(Resource):
    """An RWKV-7 or RWKV-X model, and the text that it has read and written so far."""

    def __init__(
        self,
        model: Location,
        device: Device | str | None = None,
        *,
        weights: Literal["q8_0", "f16", "f32"] = "q8_0",
        vocabulary: Location | None = None,
    ) -> None:
        name = _name_of(device)
        handle = _core.generator_open(name, os.fspath(model), weights, _path_of(vocabulary))
        super().__init__(handle, _core.generator_close)

    def generate(
        self,
        prompt: str,
        *,
        tokens: int = 256,
        stop: str | Sequence[str] = (),
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        presence_penalty: float = 0,
        frequency_penalty: float = 0,
        seed: int | None = None,
        resume: bool = False,
        on_text: Callable[[str], object] | None = None,
    ) -> str:
        """Continue the prompt by at most `tokens` tokens, up to the first `stop`.

        The temperature is 0, which is greedy, or 1 if `top_k` or `top_p` is given. With `resume`,
        the prompt follows all earlier prompts and replies. `on_text` gets the reply as it grows.
        """
        pieces = []

        def take(piece: str) -> None:
            pieces.append(piece)
            if piece and on_text is not None:
                on_text(piece)

        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        if top_p == 0:  # In the C API, 0 stands for no limit.
            temperature = 0
        _core.generate(
            self._id,
            prompt,
            [stop] if isinstance(stop, str) else stop,
            tokens,
            secrets.randbits(64) if seed is None else seed,
            top_k or 0,
            temperature,
            top_p or 0,
            presence_penalty,
            frequency_penalty,
            resume,
            take,
        )
        return "".join(pieces)


class Upscaler(Resource):
    """NGswin, Swin2SR or SwinIR; by default the model of `outboard upscale`.

    `memory_limit` bounds the device memory for one tile. `exact` multiplies in float32.
    """

    scale: int

    def __init__(
        self,
        model: Location | None = None,
        device: Device | str | None = None,
        *,
        memory_limit: int | None = None,
        exact: bool = False,
    ) -> None:
        handle = _core.upscaler_open(_name_of(device), _path_of(model), memory_limit or 0, exact)
        super().__init__(handle, _core.upscaler_close)
        self.scale = _core.upscaler_scale(handle)

    def upscale(self, picture: ArrayLike) -> NDArray[Any]:
        """Enlarge RGB or RGBA of shape (height, width, channels), in uint8 or uint16."""
        pixels = np.asarray(picture)
        if pixels.dtype.name not in ("uint8", "uint16") or pixels.shape[2:] not in ((3,), (4,)):
            raise ArgumentError(
                "a picture is uint8 or uint16 of shape (height, width, 3 or 4), "
                f"not {pixels.dtype} of shape {pixels.shape}"
            )
        pixels = np.require(pixels, pixels.dtype.name, requirements=["C", "A"])
        height, width, channels = pixels.shape
        result = np.empty((height * self.scale, width * self.scale, channels), pixels.dtype)
        _core.upscale(self._id, pixels, result)
        return result
