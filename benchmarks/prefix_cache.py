"""Speed of the vision-language joint listener, as a ratio to 11 separate passes.

Both sides score one utterance on a ten-image board: once as the listener, and once as the
speaker of each target. Both have the same adapter and cached image features, and compute only
the logits that they need. Every repeat has a new order of images, so the agent encodes the board
on the clock. The images are noise, which costs as much as any picture. All is in float32, where
rounding cannot hide a difference in the scores.

    python benchmarks/prefix_cache.py [--model NAME_OR_FOLDER] [--repeats N] [--device cuda]
"""

import argparse
import statistics
import time

import numpy as np
import torch
from PIL import Image

from signalry.agents.language.idefics import IdeficsFamily
from signalry.agents.language.settings import LoraSettings
from signalry.core.device import Machine

UTTERANCE = "a person kneeling with both arms stretched out to the left"
PLACES = 10


def noise(item):
    rng = np.random.default_rng(int(item))
    return Image.fromarray(rng.integers(256, size=(224, 224, 3), dtype=np.uint8))


def with_prefix(model, board):
    heard = model.listening([board], [[UTTERANCE]])
    spoken = model.speaking([board], torch.eye(PLACES).bool()[None], [[UTTERANCE] * PLACES])
    return torch.cat([heard.flatten(), spoken.flatten()])


def separately(family, model, board, requests):
    network, prompts = family.network, family.prompts
    shared = family.embed_board([family.shared_features(item) for item in board])

    def last_log_probabilities(tokens, count):
        rest = network.get_input_embeddings()(torch.tensor(tokens, device=network.device))
        whole = torch.cat([shared, rest])[None]
        output = network(inputs_embeds=whole, use_cache=False, logits_to_keep=count)
        return output.logits[0].float().log_softmax(-1).cpu()

    said = prompts.read(UTTERANCE)
    expected = torch.tensor([*said, prompts.end])[:, None]
    with family.slot.using(model.weights(), dropout=False):
        heard = last_log_probabilities(prompts.listener(UTTERANCE), 1)[0, prompts.labels]
        spoken = [
            last_log_probabilities(request + said, len(expected)).gather(1, expected).sum()
            for request in requests
        ]
    return torch.cat([heard.log_softmax(-1), torch.stack(spoken)])


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    machine = Machine.choose(arguments.device, "float32", large=True)
    family = IdeficsFamily(arguments.model, noise, LoraSettings(vision=False), machine)
    model = family.fresh(0, [])
    rng = torch.Generator().manual_seed(0)
    for weight in model.weights().values():  # a fresh adapter would change no score
        weight.add_(0.01 * torch.randn(weight.shape, generator=rng).to(weight.device))

    board = [str(item) for item in range(PLACES)]
    requests = [family.prompts.speaker([place]) for place in range(PLACES)]
    with_prefix(model, board)  # warms up, and caches the image features
    print(f"{machine}, {torch.get_num_threads()} threads, {model.tokens(UTTERANCE)} tokens said")
    ratios = []
    for _ in range(arguments.repeats):
        board = [*board[1:], board[0]]
        found, fast = timed(with_prefix, model, board)
        expected, slow = timed(separately, family, model, board, requests)
        ratios.append(slow / fast)
        print(
            f"cached prefix {fast:.2f} s, separate passes {slow:.2f} s, "
            f"log-probabilities differ by at most {(found - expected).abs().max():.1e}"
        )
    print(f"median: {statistics.median(ratios):.1f} times")


if __name__ == "__main__":
    main()
