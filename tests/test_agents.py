import copy

import pytest
import torch
from torch.nn.functional import max_pool2d, pad

from signalry.agents.emergent import roles
from signalry.agents.emergent.channel import Channel, Signal
from signalry.agents.emergent.settings import AgentSettings, ChannelSettings
from signalry.agents.emergent.text import READERS, WRITERS
from signalry.agents.encoders.networks import Block, Conv3, Conv3Grid, Conv4, Glance
from signalry.experiments.runs.build import build_run
from signalry.experiments.runs.config import RunConfig
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.shapeworld.renderer import Renderer
from support import CPU, rng, training_sides


def sure_of(symbols, width=15):
    return 100.0 * torch.nn.functional.one_hot(torch.tensor(symbols), width)


def plain_network(encoder, images):
    for block in (one for one in encoder.modules() if isinstance(one, Block)):
        images = block.norm(block.conv(images)).relu()
        images = max_pool2d(images, 2) if block.pools else images
    if isinstance(encoder, Conv4):
        return images.flatten(1)
    if isinstance(encoder, Conv3Grid):
        grid = images.unflatten(3, (4, 4)).unflatten(2, (4, 4)).mean((3, 5)).flatten(1)
        both = torch.cat([encoder.what(images.amax((2, 3))), encoder.where(grid)], 1)
        return pad(encoder.whitening(both), (0, 1), value=1)
    return pad(encoder.head(images.amax((2, 3))), (0, 1), value=1)


@pytest.mark.parametrize("kind", [Conv3, Conv3Grid, Conv4])
@pytest.mark.parametrize("side", [5, 21, 32, 33])
def test_skipping_the_background_equals_the_plain_network(kind, side):
    torch.manual_seed(side)
    fast = kind().double()
    for name, weight in fast.named_parameters():
        if ".norm." in name:
            torch.nn.init.normal_(weight)
    plain = copy.deepcopy(fast)
    corners = torch.randint(0, 65 - side, (6, 2))
    corners[:2] = torch.tensor([[0, 64 - side], [64 - side, 0]])
    patches = torch.rand(6, 3, side, side).double() * (torch.rand(6, 1, side, side) < 0.6)
    patches[2] = 0
    pictures, direction = Pictures(patches, corners, 64), torch.randn(6, fast.features).double()
    for training in (True, False):
        ours = fast.train(training)(pictures)
        theirs = plain_network(plain.train(training), pictures.whole())
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
        with torch.no_grad():  # which convolves in another way
            torch.testing.assert_close(copy.deepcopy(fast)(pictures), theirs, atol=1e-4, rtol=1e-4)
        ((ours + theirs) * direction).sum().backward()
        for one, other in zip(fast.parameters(), plain.parameters(), strict=True):
            assert (one.grad - other.grad).norm() < 1e-4 * other.grad.norm()
    for one, other in zip(fast.buffers(), plain.buffers(), strict=True):
        if one.is_floating_point():
            torch.testing.assert_close(one, other, atol=1e-6, rtol=1e-5)


def test_conv4_in_bfloat16_stays_near_float32():
    torch.manual_seed(0)
    encoder, pictures = Conv4(), Renderer(CPU).draw(torch.arange(30), rng())
    exact = plain_network(encoder, pictures.whole())
    with torch.autocast("cpu", torch.bfloat16):
        assert (encoder(pictures) - exact).norm() < 0.03 * exact.norm()


def test_glance_sees_the_same_in_a_patch_and_in_the_whole_image():
    pictures = Renderer(CPU).draw(torch.arange(300) % 30, rng())
    whole = Pictures(pictures.whole(), 0 * pictures.corners, 64)
    encoder = Glance().eval()
    torch.testing.assert_close(encoder(pictures), encoder(whole), atol=1e-5, rtol=1e-5)
    assert encoder(Pictures(0 * pictures.patches, pictures.corners, 64)).isfinite().all()


def test_pooled_products_equal_copying_each_board(monkeypatch):
    parts = build_run(RunConfig.resolve(None, {"device": "cpu"}))
    pair, (speaker, (boards, _)) = parts.agent.pair, training_sides(parts, 8)
    results = []
    for pooled in (True, False):
        monkeypatch.setattr(roles, "_is_pooled", lambda _, pooled=pooled: pooled)
        messages, own, _ = pair.teacher(*speaker, pair.teacher.channel, rng())
        results.append((own, pair.student.listen(boards, messages, rng())))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("teacher_loss", "millions"), [(0, 12.8), (1, 13.8)])
def test_the_paper_recipe_has_the_authors_size(teacher_loss, millions):
    config = RunConfig.resolve(
        None, {"recipe": "paper", "training": {"teacher_loss": teacher_loss}}
    )
    weights = sum(weight.numel() for weight in build_run(config).agent.pair.parameters())
    assert round(weights / 1e6, 1) == millions


def test_a_message_ends_at_its_first_end_mark():
    channel = Channel(ChannelSettings()).eval()
    logits = sure_of([[3, 0, 4, 0, 5], [14, 1, 1, 2, 3], [0, 1, 1, 1, 1]])
    assert channel.truncate_at_end(channel.send(logits, rng())).symbols() == [
        (3,),
        (14, 1, 1, 2, 3),
        (),
    ]


@pytest.mark.parametrize("reader", READERS)
def test_nothing_after_the_end_mark_reaches_the_student(reader):
    channel = Channel(ChannelSettings(exploration=0))
    logits = sure_of([[3, 0, 4, 4, 4], [3, 0, 9, 0, 1], [3, 1, 0, 4, 4]])
    read = READERS[reader](channel, AgentSettings(student=reader, hidden=8, embedding=4), 6)
    queries = read(channel.truncate_at_end(channel.send(logits, rng())))
    torch.testing.assert_close(queries[0], queries[1])
    assert not torch.allclose(queries[0], queries[2])


@pytest.mark.parametrize(("training", "expected"), [(False, [0.8, 0.2]), (True, [0.65, 0.35])])
def test_symbols_are_sampled_with_uniform_noise_in_training_only(training, expected):
    channel = Channel(ChannelSettings(vocabulary=1, exploration=0.5)).train(training)
    sent = channel.send(torch.tensor([0.8, 0.2]).log().expand(20_000, 2), rng()).vector
    assert set(sent.unique().tolist()) == {0, 1}
    assert sent.mean(0).tolist() == pytest.approx(expected, abs=0.01)


def test_reinforce_estimates_the_true_gradient():
    settings = ChannelSettings(kind="reinforce", vocabulary=2, exploration=0, entropy_bonus=0.3)
    channel, costs = Channel(settings), torch.tensor([5.0, 6.0, 8.0])
    logits = torch.tensor([0.5, 0.0, -0.5], requires_grad=True)
    messages = channel.truncate_at_end(channel.send(logits.expand(100_000, 1, 3), rng()))
    surrogate = channel.surrogate_loss(messages, messages.vectors[:, 0] @ costs)
    chances = logits.softmax(0)
    exact = chances @ costs + 0.3 * chances @ chances.log()
    gradients = [torch.autograd.grad(loss, logits)[0] for loss in (surrogate, exact)]
    torch.testing.assert_close(*gradients, atol=0.01, rtol=0)


def test_the_grus_equal_torchs_own_cell():
    torch.manual_seed(0)
    settings, channel = AgentSettings(hidden=12, embedding=7), Channel(ChannelSettings())
    writer, reader = WRITERS["gru"](channel, settings), READERS["gru"](channel, settings, 5)
    start = torch.randn(40, 12)

    def fast():
        messages = channel.truncate_at_end(writer(start, channel, rng()))
        return reader(messages)

    def plain():
        state, word, signals, draws = start, writer.start.expand(40, -1), [], rng()
        for _ in range(channel.length):
            state = writer.cell(word, state)
            signals.append(channel.send(writer.logits(state), draws))
            word = signals[-1].vector @ writer.embeddings
        whole = Signal(*(torch.stack(field, 1) for field in zip(*signals, strict=True)))
        messages, state = channel.truncate_at_end(whole), torch.zeros(40, 12)
        for position, word in enumerate((messages.vectors @ reader.embeddings).unbind(1)):
            state = reader.cell(word, state).where(position <= messages.lengths[:, None], state)
        return reader.query(state)

    weights = [*writer.parameters(), *reader.parameters()]
    ours, theirs = ((q, *torch.autograd.grad(q.sin().sum(), weights)) for q in (fast(), plain()))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
