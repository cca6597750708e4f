"""`ctc_loss` and `forced_align` against PyTorch's CTC, enumeration and finite differences."""

import itertools

import pytest

torch = pytest.importorskip("torch")

from elmark.torch import ctc_loss, forced_align  # noqa: E402

# Repeated labels, a tight fit, an empty target, one frame, and a target that cannot fit.
TARGETS = [[1, 1, 2], [2, 2, 1], [], [1], [], [1, 1]]
FRAMES = [6, 4, 5, 1, 1, 2]


def make(spread=1.0, dtype=torch.float64):
    torch.manual_seed(0)
    logits = torch.empty(6, len(TARGETS), 3, dtype=dtype).uniform_(-spread, spread)
    padded = torch.tensor([target + [-1] * (4 - len(target)) for target in TARGETS])
    return logits, padded, torch.tensor(FRAMES), torch.tensor(list(map(len, TARGETS)))


def with_gradient(function, log_probs, *arguments, **settings):
    log_probs = log_probs.detach().requires_grad_()
    loss = function(log_probs, *arguments, **settings)
    factors = torch.linspace(2, -1, loss.numel()).reshape(loss.shape).to(loss)
    return loss, *torch.autograd.grad(loss, log_probs, factors)


def agree(*arguments, within=1e-9, **settings):
    ours = with_gradient(ctc_loss, *arguments, **settings)
    loss, gradient = with_gradient(
        torch.nn.functional.ctc_loss, arguments[0].double(), *arguments[1:], **settings
    )
    wanted = loss.to(arguments[0]), gradient.nan_to_num(0).to(arguments[0])
    torch.testing.assert_close(ours, wanted, rtol=within, atol=within)


def paths_of(target, n_frames):
    paths = itertools.product(range(3), repeat=n_frames)
    return [p for p in paths if [label for label, _ in itertools.groupby(p) if label] == target]


@pytest.mark.parametrize("spread", [1, 1000])
@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_against_pytorch(backend, reduction, zero_infinity, spread):
    logits, padded, frames, sizes = make(spread)
    log_probs = logits.log_softmax(2)
    settings = {"reduction": reduction, "zero_infinity": zero_infinity}
    agree(log_probs, padded, frames, sizes, **settings)
    agree(log_probs, padded[padded >= 0].int(), tuple(FRAMES), sizes.tolist(), **settings)
    agree(log_probs[:, 0], padded[0, :3], frames[0], sizes[0], **settings)
    agree(log_probs[:, 2], padded[2, :0], frames[2], sizes[2], **settings)
    agree(log_probs, padded - 1, frames, sizes, blank=2, **settings)
    agree(log_probs, padded[:, :0], frames, sizes * 0, **settings)


@pytest.mark.parametrize("spread", [1, 30])
@pytest.mark.parametrize(("n_frames", "n_labels", "n_classes"), [(300, 70, 5), (40, 15, 700)])
def test_long_batches_in_single_precision(n_frames, n_labels, n_classes, spread):
    torch.manual_seed(1)
    log_probs = (spread * torch.randn(5, n_frames, n_classes)).log_softmax(2).transpose(0, 1)
    frames, sizes = torch.randint(2 * n_labels, n_frames, (5,)), torch.randint(n_labels, (5,))
    targets = torch.randint(1, n_classes, (5, n_labels))
    agree(log_probs, targets, frames, sizes, reduction="none", within=2e-4)


@pytest.mark.parametrize("spread", [1, 1000])
def test_scores_that_are_not_normalised_against_enumeration(spread):
    def enumerated(scores, *_, **__):
        losses = []
        for k, (target, n) in enumerate(zip(TARGETS[:-1], FRAMES, strict=False)):
            paths = torch.tensor(paths_of(target, n))
            losses.append(-scores[torch.arange(n), k, paths].sum(1).logsumexp(0))
        return torch.stack([*losses, torch.zeros(())])

    arguments, settings = make(spread), {"reduction": "none", "zero_infinity": True}
    arguments[0][5, 1:] = torch.nan  # padding
    ours, exact = (with_gradient(f, *arguments, **settings) for f in (ctc_loss, enumerated))
    torch.testing.assert_close(ours, exact, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("transform", [lambda x: x.log_softmax(2), lambda x: x])
def test_gradcheck(transform):
    logits, *others = make()
    assert torch.autograd.gradcheck(
        lambda x: ctc_loss(transform(x), *others, reduction="none", zero_infinity=True),
        logits.requires_grad_(),
    )


@pytest.mark.parametrize("spread", [1, 1000])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_forced_align_against_enumeration(dtype, spread):
    logits, *others = make(spread, dtype)
    log_probs, (targets, frames, sizes) = logits.transpose(0, 1)[:-1], (x[:-1] for x in others)
    labels, scores = forced_align(log_probs, targets.int(), frames, sizes)
    assert (labels.dtype, scores.dtype) == (torch.int32, dtype)
    for k, n in enumerate(FRAMES[:-1]):
        paths = paths_of(TARGETS[k], n)
        best = log_probs[k, torch.arange(n), torch.tensor(paths)].double().sum(1).max()
        assert tuple(labels[k, :n].tolist()) in paths
        assert not labels[k, n:].any()
        torch.testing.assert_close(scores[k].double().sum(), best)
    alone, _ = forced_align(log_probs[:1], targets[:1, :3])
    assert alone.tolist() == labels[:1].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y, t, s: ctc_loss(x, y, t, s, reduction="max"), "reduction"),
        (lambda x, y, t, s: ctc_loss(x[0, 0], y, t, s), "log_probs must have shape"),
        (lambda x, y, t, s: ctc_loss(x, y, t + 1, s), "is 7"),
        (lambda x, y, t, s: ctc_loss(x, y, t[1:], s), "5"),
        (lambda x, y, t, s: ctc_loss(x, y + 2, t, s), "is 3"),
        (lambda x, y, t, s: ctc_loss(x, y, t, s, blank=3), "blank"),
        (lambda x, y, t, s: forced_align(x, y[0]), "targets"),
        (lambda x, y, t, s: forced_align(x.transpose(0, 1), y, t + 1, s), "input_lengths"),
        (lambda x, y, t, s: forced_align(x.transpose(0, 1), y, t, s), "sequence 5 of the batch"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*make())
