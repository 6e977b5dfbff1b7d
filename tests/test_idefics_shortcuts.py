"""What the vision-language agent shares or skips changes no output and no gradient."""

import numpy as np
import peft
import pytest
import torch
import transformers

from signalry.agents.language import idefics
from signalry.agents.language.idefics import PromptTree
from signalry.agents.language.idefics_network import IMAGE_PROCESSORS
from signalry.agents.language.idefics_prompts import TASKS
from signalry.agents.language.settings import SamplingSettings
from signalry.learning.feedback import Example, Examples, accumulate_gradient
from signalry.learning.settings import FeedbackSettings
from support import rng
from tiny_idefics import (
    AROUND,
    BOARD,
    END,
    FIRST,
    IMAGE_TOKENS,
    ONE,
    SPECIAL,
    disturb,
    family_of,
    noise,
    save_tiny,
    scores,
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: save_tiny(kind, tmp_path_factory.mktemp(kind)) for kind in IMAGE_PROCESSORS}


@pytest.fixture
def one_folder(folders):
    return folders["idefics3"]


class Plain:
    """Whole prompts and pixels through transformers' and peft's own forward pass."""

    def __init__(self, folder, model, prompts="plain", image_size=0, **_):
        self.literal = prompts == "literal"
        self.tasks = TASKS if prompts == "instructed" else ("", "")
        self.image_tokens = (image_size // 8) ** 2 or IMAGE_TOKENS
        size = {"longest_edge": image_size}
        self.sizes = {"size": size, "max_image_size": size} if image_size else {}
        network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
        self.kind = network.config.model_type
        targets = {name.partition(".lora_")[0] for name in model.weights()}
        config = peft.LoraConfig(r=2, lora_alpha=3, target_modules=sorted(targets))
        self.network = peft.inject_adapter_in_model(config, network).eval()
        peft.set_peft_model_state_dict(self.network, model.weights())
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.processor = getattr(transformers, IMAGE_PROCESSORS[self.kind]).from_pretrained(folder)

    def assert_same_gradients(self, model):
        for name, weight in model.weights().items():
            expected = self.network.get_parameter(name.replace(".weight", ".default.weight")).grad
            assert (weight.grad - expected).norm() <= 1e-3 * expected.norm() + 1e-5, name

    def pixels(self, board):
        images = [[noise(item) for item in board]]
        return self.processor(images, do_image_splitting=False, return_tensors="pt", **self.sizes)

    def pooled_images(self, board):
        pixels = self.pixels(board)["pixel_values"]
        features = self.network.model.get_image_features(pixels).pooler_output[0]
        return features.reshape(len(board), IMAGE_TOKENS, -1).mean(1)

    def literal_listening(self, board, utterance):
        ids = self.tokenizer(f"<s>User:\n {utterance}:", return_tensors="pt").input_ids
        heard = self.network.model(input_ids=ids).last_hidden_state[0, -1]
        images = self.pooled_images(board)
        apart = images - images.mean(0)
        return (10 / len(heard) ** 0.5 * apart @ heard / apart.norm(dim=1)).log_softmax(0)

    def literal_speaking(self, item, utterance):
        ids = self.tokenizer(f"<s>User:<image>: {utterance}{END}", return_tensors="pt").input_ids
        embeddings = self.network.get_input_embeddings()(ids)
        embeddings[ids == SPECIAL.index("<image>")] = self.pooled_images([item])
        return ids[0], self.network(inputs_embeds=embeddings).logits[0].log_softmax(-1)

    def next_tokens(self, board, text, task=""):
        mark = "" if self.kind == "idefics2" else "<global-img>"
        image = f"{AROUND}{mark}{'<image>' * self.image_tokens}{AROUND}"
        images = "".join(f"Image {place}:{image}\n" for place in range(len(board)))
        ids = self.tokenizer(f"<s>User: {task}{images}{text}", return_tensors="pt").input_ids
        return ids[0], self.network(input_ids=ids, **self.pixels(board)).logits[0].log_softmax(-1)

    def listening(self, board, utterance):
        if self.literal:
            return self.literal_listening(board, utterance)
        question = f"Description: {utterance}\nWhich image fits the description?{END}"
        _, logp = self.next_tokens(board, f"{question}\nAssistant: Image ", self.tasks[1])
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
        if self.literal:
            ids, logp = self.literal_speaking(board[target], utterance)
        else:
            text = f"{self.request(target)} {utterance}{END}"
            ids, logp = self.next_tokens(board, text, self.tasks[0])
        return logp[:-1].gather(1, ids[1:, None])[-len(utterance) - 2 :].sum()


@pytest.mark.parametrize(
    ("kind", "places", "boards_at_once"),
    [("idefics2", 2, 2), ("idefics3", 10, 1), ("smolvlm", 2, 1)],
)
@torch.no_grad()
def test_shared_prompts_equal_separate_passes(folders, kind, places, boards_at_once, monkeypatch):
    folder = folders[kind]
    monkeypatch.setattr(idefics, "PROMPTS_AT_ONCE", 2)
    monkeypatch.setattr(idefics, "SCORED_AT_ONCE", 7)
    model = disturb(family_of(folder, shown={"boards_at_once": boards_at_once}).fresh(0, []))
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


@pytest.mark.parametrize(("kind", "places"), [("idefics2", 2), ("smolvlm", 10)])
@torch.no_grad()
def test_judging_every_place_at_once_equals_separate_passes(folders, kind, places, monkeypatch):
    folder = folders[kind]
    monkeypatch.setattr(idefics, "PROMPTS_AT_ONCE", 2)
    model = disturb(family_of(folder, many_picks=True).fresh(0, []))
    plain = Plain(folder, model)
    board, said = [str(number) for number in range(places)], ["a dog", "x", "tall tree"]
    expected = torch.stack([plain.judging(board, utterance) for utterance in said])
    torch.testing.assert_close(model.listening([board], [said])[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "vision"), [("idefics2", True), ("idefics3", False), ("smolvlm", True)]
)
def test_gradients_equal_those_of_separate_passes(folders, kind, vision):
    folder = folders[kind]
    family = family_of(folder, vision=vision)
    model, other = disturb(family.fresh(0, [])), disturb(family.fresh(1, []), 1)
    with torch.inference_mode():
        scores(model)  # fills the caches
    loss = scores(model)[[1, -1]].sum()
    scores(other)  # uses the base model between the two passes
    loss.backward()

    plain = Plain(folder, model)
    (plain.listening(BOARD, "a dog")[1] + plain.speaking(BOARD, 0, "a dog")).backward()
    plain.assert_same_gradients(model)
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
        model.train(False)
        assert not torch.allclose(loss, scores(model).sum())
        loss.backward()
        return [weight.grad for weight in model.weights().values()]

    recomputed = gradient()
    monkeypatch.setattr(idefics, "checkpoint", lambda run, argument, **_: run(argument))
    torch.testing.assert_close(recomputed, gradient())


@pytest.mark.parametrize("kind", ["idefics2", "idefics3"])
@torch.no_grad()
def test_greedy_sampling_equals_separate_passes(folders, kind, monkeypatch):
    family = family_of(folder := folders[kind])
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


@torch.no_grad()
def test_training_leaves_nothing_stale(one_folder):
    family = family_of(one_folder)
    model, goal = family.fresh(0, []), disturb(family.fresh(0, []))
    scores(model)
    model.train()
    for name, weight in model.weights().items():
        weight.data.copy_(goal.weights()[name])  # a write that torch does not count
    model.train(False)
    assert torch.equal(scores(model), scores(goal))


@torch.no_grad()
def test_old_images_are_forgotten(one_folder, monkeypatch):
    monkeypatch.setattr(idefics, "KEPT_IMAGE_TOKENS", 3 * IMAGE_TOKENS)
    drawn = []
    model = family_of(one_folder, lambda item: drawn.append(item) or noise(item)).fresh(0, [])
    for board in ("abc", "def", "abc"):
        scores(model, board)
    assert "".join(drawn) == "abcdefabc"


SHOWN = {
    "plain": {},
    "instructed": {"prompts": "instructed", "image_size": 8},
    "literal": {"prompts": "literal", "pooled": True},
}


@pytest.mark.parametrize(
    ("style", "lora"),
    [
        ("plain", {}),
        ("instructed", {"vision": False, "layers": 1}),
        ("literal", {"all_linear": True}),
    ],
)
def test_an_update_by_board_has_the_gradient_of_separate_passes(one_folder, style, lora):
    shown = SHOWN[style] | {"boards_at_once": 2}
    model = disturb(family_of(one_folder, shown=shown, dropout=0, **lora).fresh(0, []))
    plain = Plain(one_folder, model, **SHOWN[style])
    rows = [("abc", 1, "a dog"), ("acb", 0, "a dot"), ("abc", 2, "a dog"), ("def", 0, "x")]
    listening = [Example(tuple(board), (place,), text) for board, place, text in rows]
    speaking = [listening[1], listening[0], Example(tuple("cba"), (1,), "a")]
    model.train()
    for _ in range(2):  # the second finds the first's graph freed
        accumulate_gradient(model, Examples(listening, speaking), FeedbackSettings(by_board=True))

    heard = sum(plain.listening(e.board, e.utterance)[e.places[0]] for e in listening)
    said = sum(plain.speaking(e.board, e.places[0], e.utterance) for e in speaking)
    (-heard / len(listening) - said / len(speaking)).backward()
    plain.assert_same_gradients(model)


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each pass through the language model."""
    sizes, run = [], PromptTree._run
    monkeypatch.setattr(
        PromptTree, "_run", lambda tree, new, paths: sizes.append(len(new)) or run(tree, new, paths)
    )
    return sizes


@pytest.mark.parametrize(("vision", "times_drawn"), [(False, 1), (True, 2)])
@torch.no_grad()
def test_a_board_and_its_images_are_encoded_once(one_folder, vision, times_drawn, passes):
    drawn = []
    family = family_of(one_folder, lambda item: drawn.append(item) or noise(item), vision=vision)
    for model in (family.fresh(0, []), family.fresh(1, [])):
        for board in (BOARD, BOARD[::-1]):
            passes.clear()
            model.sample([board], FIRST[0], SamplingSettings(max_tokens=1), rng())
            model.speaking([board], FIRST, [["dog"]])
            request = len(family.prompts.speaker(board, [0])) + len(board) * (IMAGE_TOKENS - 1)
            assert passes == [request, len(" dog")]
    assert drawn == BOARD * times_drawn


def test_both_roles_of_an_update_share_a_board(one_folder, passes):
    family = family_of(one_folder, vision=False)
    model, examples = family.fresh(0, []), [Example(tuple(BOARD), (0,), "dog")]
    model.train()
    for by_board in (False, True):
        accumulate_gradient(
            model, Examples(examples, examples), FeedbackSettings(by_board=by_board)
        )
    own = len("be image 0 in a few words.\nAssistant: dog") + 1  # after "Descri", and with an end
    assert passes[2:] == [passes[0], own]
    assert passes[1] > own + len(BOARD) * IMAGE_TOKENS


@torch.no_grad()
def test_a_tree_stays_small_however_long_one_board_is_played(one_folder):
    model, sizes = family_of(one_folder).fresh(0, []), []
    for number in range(30):
        model.listening([BOARD], [[str(number)]])
        sizes.append(model._tree.size)
    assert sizes[0] < max(sizes) < 3 * sizes[0] + idefics.SPARE_TOKENS
