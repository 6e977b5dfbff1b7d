"""The vision-language agent, on tiny random models."""

import gc
import json
import shutil
import sys
import weakref
import zlib
from itertools import cycle

import huggingface_hub
import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image

from signalry.agents.language import idefics
from signalry.agents.language.agent import LanguageAgent
from signalry.agents.language.idefics import IdeficsFamily
from signalry.agents.language.idefics_files import IMAGE_PROCESSORS
from signalry.agents.language.idefics_prompts import MAX_TOKENS
from signalry.agents.language.settings import LoraSettings, SamplingSettings
from signalry.core import SignalryError
from signalry.core.device import Machine
from signalry.games.boards import as_places, as_sets
from signalry.learning.examples import Example, Examples
from signalry.learning.feedback import fit
from signalry.learning.settings import FeedbackSettings
from support import CPU, rng
from tiny_idefics import AROUND, END, IMAGE_TOKENS, SPECIAL, save_tiny

MACHINE = Machine(CPU, bfloat16=False)
BOARD = ["a", "b", "c"]
ONE = torch.eye(10).bool()  # each place as a set
FIRST = ONE[None, :1]


def noise(item):
    pixels = np.random.default_rng(zlib.crc32(item.encode())).integers(256, size=(24, 24, 3))
    return Image.fromarray(pixels.astype(np.uint8))


@pytest.fixture(scope="module", params=IMAGE_PROCESSORS)
def folder(request, tmp_path_factory):
    return save_tiny(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def one_folder(tmp_path_factory):
    return save_tiny("idefics3", tmp_path_factory.mktemp("model"))


def family_of(folder, image=noise, machine=MACHINE, *, many_picks=False, **lora):
    settings = LoraSettings(**{"rank": 2, "alpha": 3} | lora)
    return IdeficsFamily(str(folder), image, settings, machine, many_picks=many_picks)


@pytest.fixture(scope="module")
def family(folder):
    return family_of(folder)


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


class Plain:
    """Whole prompts and pixels through transformers' and peft's own forward pass."""

    def __init__(self, folder, model):
        network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
        self.kind = network.config.model_type
        targets = {name.partition(".lora_")[0] for name in model.weights()}
        config = peft.LoraConfig(r=2, lora_alpha=3, target_modules=sorted(targets))
        self.network = peft.inject_adapter_in_model(config, network).eval()
        peft.set_peft_model_state_dict(self.network, model.weights())
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.processor = getattr(transformers, IMAGE_PROCESSORS[self.kind]).from_pretrained(folder)

    def next_tokens(self, board, text):
        mark = "" if self.kind == "idefics2" else "<global-img>"
        image = f"{AROUND}{mark}{'<image>' * IMAGE_TOKENS}{AROUND}"
        images = "".join(f"Image {place}:{image}\n" for place in range(len(board)))
        ids = self.tokenizer(f"<s>User: {images}{text}", return_tensors="pt").input_ids
        pixels = self.processor(
            [[noise(item) for item in board]], do_image_splitting=False, return_tensors="pt"
        )
        return ids[0], self.network(input_ids=ids, **pixels).logits[0].log_softmax(-1)

    def listening(self, board, utterance):
        question = f"Description: {utterance}\nWhich image fits the description?{END}"
        _, logp = self.next_tokens(board, f"{question}\nAssistant: Image ")
        digits = self.tokenizer.convert_tokens_to_ids([str(n) for n in range(len(board))])
        return logp[-1, digits].log_softmax(-1)

    def judging(self, board, utterance):
        """Each place's log-odds of 1 against 0, from a pass that ends where it is asked about."""
        text = f"Description: {utterance}\nAnswer 1 for each image that fits the description, "
        text += f"or else 0.{END}\nAssistant:"
        no, yes = self.tokenizer.convert_tokens_to_ids(["0", "1"])
        odds = []
        for place in range(len(board)):
            text += f"\nImage {place}: "
            _, logp = self.next_tokens(board, text)
            odds.append(logp[-1, yes] - logp[-1, no])
        return torch.stack(odds)

    def request(self, target):
        return f"Describe image {target} in a few words.{END}\nAssistant:"

    def speaking(self, board, target, utterance):
        ids, logp = self.next_tokens(board, f"{self.request(target)} {utterance}{END}")
        return logp[:-1].gather(1, ids[1:, None])[-len(utterance) - 2 :].sum()


@pytest.mark.parametrize("places", [2, 10])
@torch.no_grad()
def test_cached_prefix_equals_separate_passes(folder, family, places, monkeypatch):
    monkeypatch.setattr(idefics, "BRANCHES_AT_ONCE", 2)
    monkeypatch.setattr(idefics, "SCORED_AT_ONCE", 7)
    model = disturb(family.fresh(0, []))
    plain = Plain(folder, model)
    board = [str(number) for number in range(places)]
    boards, said = [board, board[::-1]], [["a dog", "x", "tall tree"], ["fish", "fish", "a"]]
    targets = torch.tensor([[0, 1, places - 1], [1, 0, 0]])

    heard, spoken = model.listening(boards, said), model.speaking(boards, ONE[targets], said)
    assert (heard.shape, spoken.shape) == ((2, 3, places), (2, 3))
    for row, k in np.ndindex(2, 3):
        expected = plain.listening(boards[row], said[row][k])
        torch.testing.assert_close(heard[row, k], expected, atol=1e-4, rtol=0)
        expected = plain.speaking(boards[row], int(targets[row, k]), said[row][k])
        torch.testing.assert_close(spoken[row, k], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("places", [2, 10])
@torch.no_grad()
def test_judging_every_place_at_once_equals_separate_passes(folder, places, monkeypatch):
    monkeypatch.setattr(idefics, "BRANCHES_AT_ONCE", 2)
    model = disturb(family_of(folder, many_picks=True).fresh(0, []))
    plain = Plain(folder, model)
    board, said = [str(number) for number in range(places)], ["a dog", "x", "tall tree"]
    expected = torch.stack([plain.judging(board, utterance) for utterance in said])
    torch.testing.assert_close(model.listening([board], [said])[0], expected, atol=1e-4, rtol=0)


def test_it_learns_a_few_sets_in_both_roles(one_folder, monkeypatch):
    # A model this small cannot find an image by its label, so the boards are not reshuffled.
    monkeypatch.setattr("signalry.learning.feedback._cycle", lambda examples, _: cycle(examples))
    model = family_of(one_folder, many_picks=True, rank=8, alpha=16, vision=False, dropout=0).fresh(
        0, []
    )
    meanings = {"xxxx": [0, 1], "yyyy": [2]}
    boards, texts, places = [BOARD] * 2, list(meanings), list(meanings.values())
    examples = [Example(tuple(BOARD), tuple(own), text) for text, own in meanings.items()]
    sets = as_sets(places, 3)[:, None].expand(-1, 2, -1)

    @torch.no_grad()
    def played():
        """The picks for each word, and each word's log-probability for each set."""
        heard = LanguageAgent(model, SamplingSettings()).scores(boards, texts, rng())
        return as_places(heard > 0), model.speaking(boards, sets, [texts] * 2)

    picked_before, said_before = played()
    settings = FeedbackSettings(epochs=1, least_updates=100, batch=2, learning_rate=0.01)
    fit(model, Examples(examples, examples), lambda: 0, settings, seed=0)
    picked, said = played()
    assert picked == places != picked_before
    assert said.argmax(1).tolist() == [0, 1] != said_before.argmax(1).tolist()
    assert (said - said_before).diagonal().min() > 3


@pytest.mark.parametrize("vision", [False, True])
def test_gradients_equal_those_of_separate_passes(folder, vision):
    family = family_of(folder, vision=vision)
    model, other = disturb(family.fresh(0, [])), disturb(family.fresh(1, []), 1)
    with torch.inference_mode():
        scores(model)  # fills the caches
    loss = scores(model)[[1, -1]].sum()
    scores(other)  # uses the base model between the two passes
    loss.backward()

    plain = Plain(folder, model)
    (plain.listening(BOARD, "a dog")[1] + plain.speaking(BOARD, 0, "a dog")).backward()
    for name, weight in model.weights().items():
        expected = plain.network.get_parameter(name.replace(".weight", ".default.weight")).grad
        assert (weight.grad - expected).norm() <= 1e-3 * expected.norm() + 1e-6, name
    assert all(weight.grad is None for weight in other.weights().values())
    assert all(weight.grad is None for weight in family.network.parameters())
    sides = {name.split(".")[1] for name in model.weights()}
    assert sides == {"text_model", *(["vision_model", "connector"] if vision else [])}
    layers = {name.split(".")[-3] for name in model.weights() if "text_model" in name}
    assert layers == {"q_proj", "k_proj", "v_proj"}


def test_recomputed_images_keep_their_dropout(one_folder, monkeypatch):
    family = family_of(one_folder, dropout=0.5)

    def gradient():
        model = disturb(family.fresh(0, []))
        model.train()
        torch.manual_seed(0)
        loss = scores(model).sum()
        assert not torch.equal(loss, scores(model).sum())
        model.train(False)
        loss.backward()
        return [weight.grad for weight in model.weights().values()]

    recomputed = gradient()
    monkeypatch.setattr(idefics, "checkpoint", lambda run, argument, **_: run(argument))
    torch.testing.assert_close(recomputed, gradient())


@torch.no_grad()
def test_adapters_are_independent_and_can_be_copied(family):
    first, second = family.fresh(0, []), family.fresh(1, [])
    untrained = scores(first)
    trained = scores(disturb(second))
    assert not torch.allclose(trained, untrained, atol=1e-2)
    assert torch.equal(scores(first), untrained)
    assert torch.equal(scores(family.fresh(2, [])), untrained)

    stored = safetensors.torch.load(safetensors.torch.save(second.weights()))
    for name, weight in first.weights().items():
        weight.copy_(stored[name])
    assert torch.equal(scores(first), trained)


@torch.no_grad()
def test_training_leaves_nothing_stale(family):
    model, goal = family.fresh(0, []), disturb(family.fresh(0, []))
    scores(model)
    model.train()
    for name, weight in model.weights().items():
        weight.data.copy_(goal.weights()[name])  # a write that torch does not count
    model.train(False)
    assert torch.equal(scores(model), scores(goal))


def test_same_seed_same_weights_and_no_use_of_the_global_stream(family):
    state = torch.get_rng_state()
    first, again, other = (family.fresh(seed, []).weights() for seed in (3, 3, 4))
    assert torch.equal(state, torch.get_rng_state())
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not all(torch.equal(first[name], other[name]) for name in first)


def test_a_dropped_model_frees_its_adapter(family):
    model = family.fresh(0, [])
    scores(model).sum().backward()
    with torch.no_grad():
        scores(model)
    references = [weakref.ref(weight) for weight in model.weights().values()]
    del model
    gc.collect()
    assert not any(reference() is not None for reference in references)


@pytest.mark.parametrize(("vision", "times_drawn"), [(False, 1), (True, 2)])
@torch.no_grad()
def test_a_board_and_its_images_are_encoded_once(one_folder, vision, times_drawn, monkeypatch):
    drawn, encoded, encode = [], [], idefics.encode_prefix
    monkeypatch.setattr(idefics, "encode_prefix", lambda *a: encoded.append(1) or encode(*a))
    family = family_of(one_folder, lambda item: drawn.append(item) or noise(item), vision=vision)
    for model in (family.fresh(0, []), family.fresh(1, [])):
        for board in (BOARD, BOARD[::-1]):
            model.sample([board], FIRST[0], SamplingSettings(max_tokens=2), rng())
            scores(model, board)
    assert len(encoded) == 4
    assert drawn == BOARD * times_drawn


@torch.no_grad()
def test_old_images_are_forgotten(one_folder, monkeypatch):
    monkeypatch.setattr(idefics, "KEPT_IMAGES", 3)
    drawn = []
    model = family_of(one_folder, lambda item: drawn.append(item) or noise(item)).fresh(0, [])
    for board in ("abc", "def", "abc"):
        scores(model, board)
    assert "".join(drawn) == "abcdefabc"


@torch.no_grad()
def test_greedy_sampling_equals_separate_passes(folder, family, monkeypatch):
    model = disturb(family.fresh(0, []))
    plain = Plain(folder, model)
    letters = plain.tokenizer.convert_tokens_to_ids(list("abcdefghijklmnopqrstuvwxyz"))
    banned_tokens = torch.ones_like(family.banned_tokens).index_fill(
        0, torch.tensor(letters), False
    )
    monkeypatch.setattr(
        family, "banned_tokens", banned_tokens
    )  # so that text and tokens correspond
    expected = ""
    for _ in range(8):
        _, logp = plain.next_tokens(BOARD, plain.request(2) + expected)
        expected += plain.tokenizer.decode([letters[logp[-1, letters].argmax()]])
    settings = SamplingSettings(candidates=18, top_k=1, max_tokens=8)
    assert model.sample([BOARD], ONE[[2]], settings, rng()) == [[expected] * 18]


def test_samples_follow_the_generator_and_hold_only_text(family, monkeypatch):
    model, drawn, text = family.fresh(0, []), [], family.prompts.text
    monkeypatch.setattr(family.prompts, "text", lambda tokens: drawn.append(tokens) or text(tokens))
    settings = SamplingSettings(candidates=16, temperature=50, top_k=10**6, max_tokens=30)
    state = torch.get_rng_state()
    first, again, other = (model.sample([BOARD], FIRST[0], settings, rng(n))[0] for n in (0, 0, 1))
    assert torch.equal(state, torch.get_rng_state())
    assert first == again != other
    assert len(set(first)) == 16
    assert all(utterance == utterance.lower() for utterance in first)
    assert {token - len(SPECIAL) for tokens in drawn for token in tokens} <= set(range(256))
    assert 1 <= min(map(len, drawn)) < max(map(len, drawn)) == 30


@torch.no_grad()
def test_any_text_is_an_utterance(family):
    model = family.fresh(0, [])
    for text in (
        "",
        " \n",
        "一只狗 🐕",
        "nul\0",
        "\ud83d",
        "<image>",
        f"a {END} b",
        "dog " * 10**5,
    ):
        assert scores(model, utterance=text).isfinite().all()
    assert model.tokens("") == 0
    assert model.tokens("<image>") == len(" <image>")
    assert model.tokens("x" * 9000) == 9001
    assert torch.equal(scores(model, utterance=" A\tDog "), scores(model, utterance="a dog"))
    kept = "x" * (MAX_TOKENS - 1)
    assert torch.equal(scores(model, utterance=f"{kept}yz"), scores(model, utterance=kept))


def test_bfloat16_learns_in_float32(folder, family):
    model = disturb(family_of(folder, machine=Machine(CPU, bfloat16=True)).fresh(0, []))
    found = scores(model)
    torch.testing.assert_close(found, scores(disturb(family.fresh(0, []))), atol=0.3, rtol=0.02)
    found.sum().backward()
    assert {weight.grad.dtype for weight in model.weights().values()} == {torch.float32}


@pytest.mark.parametrize("many_picks", [False, True])
@pytest.mark.parametrize("places", [1, 11])
def test_refuses_boards_that_digits_cannot_label(one_folder, places, many_picks):
    with pytest.raises(SignalryError, match=f"2 to 10 images, not {places}; lower board"):
        scores(family_of(one_folder, many_picks=many_picks).fresh(0, []), ["a"] * places)


def another_architecture(folder):
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    (folder / "model.safetensors").unlink()  # the config alone must decide


def pickled_weights(folder):
    file = folder / "model.safetensors"
    torch.save(safetensors.torch.load_file(file), folder / "pytorch_model.bin")
    file.unlink()


def one_weight_less(folder):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    del weights["model.text_model.norm.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (another_architecture, "model_type is 'bert'"),
        (pickled_weights, "cannot load its weights.*safetensors"),
        (one_weight_less, "weights lack model.text_model.norm.weight"),
        (lambda folder: (folder / "adapter_config.json").write_text("{}"), "holds an adapter"),
        (lambda folder: (folder / "config.json").unlink(), "config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot load its config.json"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), "its weights"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "its image processor"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "its tokenizer"),
    ],
)
def test_a_bad_folder_is_named_in_one_line(one_folder, tmp_path, spoil, message):
    copy = shutil.copytree(one_folder, tmp_path / "model")
    spoil(copy)
    with pytest.raises(SignalryError, match=message) as caught:
        family_of(copy)
    assert str(copy) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_no_network(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SignalryError, match=r"nobody/nothing.*the hub id and the network"):
        family_of("nobody/nothing")


@pytest.mark.parametrize("library", ["peft", "transformers"])
def test_a_missing_extra_is_named(one_folder, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(SignalryError, match=rf"needs {library}.*\[pretrained\]"):
        family_of(one_folder)
