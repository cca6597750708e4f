"""`elmark.torch.CRF` against pytorch-crf, enumeration and finite differences."""

import copy
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graph_reference import enumerated, path_weight

torch = pytest.importorskip("torch")

from elmark.torch import CRF  # noqa: E402

REDUCTIONS = ["none", "sum", "mean", "token_mean"]


def make(n_tags, lengths, spread=1.0, dtype=torch.float64, **settings):
    """A CRF, and batch-first emissions, tags and mask."""
    torch.manual_seed(n_tags)
    crf = CRF(n_tags, **{"batch_first": True, **settings}).to(dtype)
    for weights in crf.parameters():
        torch.nn.init.uniform_(weights, -spread, spread)
    shape = len(lengths), max(lengths)
    emissions = torch.empty(*shape, n_tags, dtype=dtype).uniform_(-spread, spread)
    mask = torch.arange(shape[1]) < torch.tensor(lengths)[:, None]
    return crf, emissions, torch.randint(n_tags, shape), mask


def with_gradients(crf, emissions, *arguments):
    emissions = emissions.detach().requires_grad_()
    result = crf(emissions, *arguments)
    factors = torch.linspace(-2, 3, result.numel()).reshape(result.shape).to(result)
    inputs = [emissions, *crf.parameters()]
    return result, *torch.autograd.grad(result, inputs, factors, materialize_grads=True)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    ("n_tags", "lengths", "spread", "dtype"),
    [
        (1, [3], 1, torch.float64),
        (4, [1, 1], 1, torch.float64),
        (5, [7, 1, 4], 1000, torch.float64),
        (17, [12, 1, 5, 9] * 10, 1000, torch.float64),
        (9, [12, 1, 5, 9] * 10, 3, torch.float32),
        (50, [6] * 33, 3, torch.float32),
    ],
)
def test_against_pytorch_crf(n_tags, lengths, spread, dtype, batch_first, reduction):
    crf, *data = make(n_tags, lengths, spread, dtype, batch_first=batch_first)
    peer = pytest.importorskip("torchcrf").CRF(n_tags, batch_first).to(dtype)
    peer.load_state_dict(crf.state_dict())
    assert list(peer.state_dict()) == list(crf.state_dict())
    emissions, tags, mask = data if batch_first else (x.transpose(0, 1).contiguous() for x in data)
    within = 1e-9 if dtype == torch.float64 else 1e-4
    ours, theirs = (with_gradients(m, emissions, tags, mask, reduction) for m in (crf, peer))
    torch.testing.assert_close(ours, theirs, rtol=within, atol=within)
    with torch.no_grad():
        value = crf(emissions, tags, None if mask.all() else mask.byte(), reduction)
    torch.testing.assert_close(value, theirs[0], rtol=within, atol=within)
    assert crf.decode(emissions, mask) == peer.decode(emissions, mask)


@pytest.mark.parametrize("spread", [1, 1000])
def test_forbidden_steps_against_enumeration(spread):
    pairs, lengths = [(0, 2), (1, 1)], [5, 1, 3]
    forbidden = {"forbidden_transitions": pairs, "forbidden_starts": [2], "forbidden_ends": [1]}
    crf, emissions, _, mask = make(3, lengths, spread, **forbidden)
    start, end, transitions = (p.detach().numpy().copy() for p in crf.parameters())
    start[2] = end[1] = transitions[0, 2] = transitions[1, 1] = -np.inf
    weights = start, transitions, end, None
    tags = torch.tensor([[0, 1, 2, 2, 0], [0, -100, -100, -100, -100], [1, 0, 0, 99, 99]])
    values, *gradients = with_gradients(crf, emissions, tags, mask, "none")
    marginals, paths = crf.marginals(emissions, mask), crf.decode(emissions, mask)
    for k, length in enumerate(lengths):
        scores = emissions[k, :length].numpy()
        exact = enumerated(weights, scores)
        own = path_weight(weights, scores, tags[k, :length].numpy())
        assert values[k].item() == pytest.approx(float(own - exact.log_z), abs=1e-9)
        assert_allclose(marginals[k, :length], exact.posteriors, atol=1e-9)
        assert float(path_weight(weights, scores, np.array(paths[k]))) == pytest.approx(exact.best)
    assert not marginals[~mask].any()
    assert gradients[1][2] == gradients[2][1] == gradients[3][0, 2] == 0
    tags[2, 2] = 2
    with pytest.raises(ValueError, match=r"sequence 2 is forbidden.* state 2 at its frame 2"):
        crf(emissions, tags, mask)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_gradcheck(reduction):
    crf, emissions, tags, mask = make(3, [4, 1, 2])
    names = list(crf.state_dict())

    def call(emissions, *weights):
        state = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(crf, state, (emissions, tags, mask, reduction))

    assert torch.autograd.gradcheck(call, (emissions.requires_grad_(), *crf.parameters()))


@pytest.mark.parametrize("reduction", ["none", "token_mean"])
@pytest.mark.parametrize("batch_first", [False, True])
def test_masked_positions_are_left_out_wherever_they_are(batch_first, reduction):
    crf, emissions, tags, prefix = make(4, [6, 3, 0, 2])
    mask = torch.tensor([[1] * 6, [0, 1, 0, 1, 1, 0], [0] * 6, [0, 0, 0, 0, 1, 1]]).bool()
    spread, spread_tags = torch.full_like(emissions, torch.nan), torch.full_like(tags, -100)
    spread[mask], spread_tags[mask] = emissions[prefix], tags[prefix]
    value, by_emissions, *by_weights = with_gradients(crf, emissions, tags, prefix, reduction)
    paths, marginals = crf.decode(emissions, prefix), crf.marginals(emissions, prefix)

    crf.batch_first = batch_first
    turned = (lambda x: x) if batch_first else (lambda x: x.transpose(0, 1).contiguous())
    data = turned(spread), turned(spread_tags), turned(mask.long())
    got, got_by_emissions, *got_by_weights = with_gradients(crf, *data, reduction)
    torch.testing.assert_close((got, got_by_weights), (value, by_weights))
    torch.testing.assert_close(turned(got_by_emissions)[mask], by_emissions[prefix])
    assert not turned(got_by_emissions)[~mask].any()
    torch.testing.assert_close(turned(crf.marginals(data[0], data[2]))[mask], marginals[prefix])
    assert crf.decode(data[0], data[2]) == paths


def test_copies_keep_what_is_forbidden():
    crf, emissions, *_ = make(2, [9], forbidden_transitions=torch.tensor([[0, 0], [1, 1]]))
    torch.save(crf, file := io.BytesIO())
    for other in (copy.deepcopy(crf), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert np.diff(other.decode(emissions)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda *_: CRF(0), "num_tags"),
        (lambda *_: CRF(2, forbidden_transitions=[(0, 2)]), "pairs of tags from 0 to 1"),
        (lambda *_: CRF(2, forbidden_transitions=torch.eye(2).bool()), "pairs of tags"),
        (lambda *_: CRF(2, forbidden_starts=[True, False]), "must list tags"),
        (lambda crf, x, tags: crf(x[0], tags), "three dimensions"),
        (lambda crf, x, tags: crf.decode(x[..., :2]), "last of size 3"),
        (lambda crf, x, tags: crf(x, tags.T), r"tags must have shape \(2, 4\)"),
        (lambda crf, x, tags: crf(x, tags, tags[:1]), "mask must have shape"),
        (lambda crf, x, tags: crf(x, tags, reduction="max"), "reduction"),
        (
            lambda crf, x, tags: crf(x, tags * 0 + 3),
            "state 3 at its frame 0; it must be from 0 to 2",
        ),
        (lambda crf, x, tags: crf(x, tags + 0.5), "whole number"),
        (lambda crf, x, tags: crf(x * torch.nan, tags), "sequence 0 at its frame 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*make(3, [4, 4])[:3])
