"""Idefics-family models that are small enough to test quickly."""

import zlib

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image

from signalry.agents.language.idefics import IdeficsFamily
from signalry.agents.language.idefics_network import IMAGE_PROCESSORS
from signalry.agents.language.settings import LoraSettings, VisionSettings
from signalry.core.device import Machine
from support import CPU, rng

AROUND, END = "<fake_token_around_image>", "<end_of_utterance>"
SPECIAL = ["<s>", "</s>", AROUND, "<image>", END, "<global-img>"]
IMAGE_TOKENS = 4
MACHINE = Machine(CPU, bfloat16=False)
BOARD = ["a", "b", "c"]
ONE = torch.eye(10).bool()  # each place as a set
FIRST = ONE[None, :1]


def save_tiny(kind, folder):
    """A random model whose tokens are bytes."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: number for number, token in enumerate(SPECIAL + alphabet)}
    transformers.GPT2Tokenizer(
        vocab=vocabulary,
        merges=[],
        bos_token="<s>",
        eos_token="</s>",
        unk_token="</s>",
        extra_special_tokens=SPECIAL[2:],
    ).save_pretrained(folder)

    size = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    size |= {"num_hidden_layers": 2, "initializer_range": 0.3}
    text = size | {"vocab_size": len(vocabulary) + 6, "num_key_value_heads": 1, "pad_token_id": 1}
    if kind == "idefics2":
        resampler = {"resampler_n_latents": IMAGE_TOKENS, "resampler_depth": 1, "hidden_size": 16}
        resampler |= {"resampler_n_heads": 2, "resampler_head_dim": 8, "num_key_value_heads": 1}
        own = {"perceiver_config": resampler, "text_config": text | {"model_type": "mistral"}}
        resizing = {"size": {"shortest_edge": 16, "longest_edge": 16}}
    else:
        own = {"scale_factor": 2, "pad_token_id": 1, "text_config": text | {"model_type": "llama"}}
        resizing = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}}
    processor = getattr(transformers, IMAGE_PROCESSORS[kind])
    processor(do_image_splitting=True, **resizing).save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        kind,
        vision_config=size | {"image_size": 16, "patch_size": 4},
        image_token_id=vocabulary["<image>"],
        **own,
    )
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    return folder


def noise(item):
    pixels = np.random.default_rng(zlib.crc32(item.encode())).integers(256, size=(24, 24, 3))
    return Image.fromarray(pixels.astype(np.uint8))


def disturb(model, seed=0):
    """A fresh adapter changes nothing, so it would hide any mix-up of adapters."""
    stream = rng(seed)
    with torch.no_grad():
        for weight in model.weights().values():
            weight.copy_(0.2 * torch.randn(weight.shape, generator=stream))
    return model


def scores(model, board=BOARD, utterance="a dog"):
    heard = model.listening([board], [[utterance]])
    return torch.cat([heard.flatten(), model.speaking([board], FIRST, [[utterance]]).flatten()])


def family_of(folder, image=noise, machine=MACHINE, *, many_picks=False, shown=None, **lora):
    lora, vision = LoraSettings(**{"rank": 2, "alpha": 3} | lora), VisionSettings(**shown or {})
    return IdeficsFamily(str(folder), image, lora, machine, vision, many_picks=many_picks)
