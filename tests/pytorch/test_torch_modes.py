"""Every differentiable function under PyTorch's dtypes, devices and modes."""

import subprocess
import sys

import pytest

from memory import peak_bytes

torch = pytest.importorskip("torch")

import elmark.torch  # noqa: E402

LENGTHS = [6, 3, 5]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def make_loss(name, device="cpu"):
    """A function from (T, B, 4) scores to a loss."""
    torch.manual_seed(0)
    crf = elmark.torch.CRF(4, forbidden_transitions=[(0, 3)]).to(device)
    tags, lengths = torch.randint(1, 4, (6, 3)).to(device), torch.tensor(LENGTHS, device=device)
    mask = torch.arange(6, device=device)[:, None] < lengths
    return {
        "crf": lambda x: crf(x, tags, mask, "token_mean"),
        "crf by sequence": lambda x: (crf(x, tags, mask, "none") / lengths).sum(),
        "ctc": lambda x: elmark.torch.ctc_loss(x, tags.T, lengths, [2, 1, 0], zero_infinity=True),
        "forced_align": lambda x: (
            elmark.torch.forced_align(x.transpose(0, 1), tags.T[:, :2], lengths)[1].float().sum()
        ),
        "log_partition": lambda x: elmark.torch.log_partition(
            x.transpose(0, 1), crf.start_transitions, crf.transitions, lengths=lengths
        ).mean(),
    }[name]


@pytest.fixture(params=["crf", "crf by sequence", "ctc", "forced_align", "log_partition"])
def name(request):
    return request.param


@pytest.fixture
def scores():
    return torch.randn(6, 3, 4, generator=torch.Generator().manual_seed(1)).log_softmax(2)


def with_gradient(loss, scores):
    scores = scores.detach().requires_grad_()
    value = loss(scores)
    return value.detach(), torch.autograd.grad(value, scores)[0]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_dtypes_and_devices(name, scores, dtype, device):
    given = scores.to(device, dtype)
    value, gradient = with_gradient(make_loss(name), given.to("cpu", torch.float32))
    got = with_gradient(make_loss(name, device), given)
    torch.testing.assert_close(got, (value.to(device), gradient.to(device, dtype)))


@needs_cuda
def test_decoding_on_cuda(scores):
    crf = elmark.torch.CRF(4)
    paths, marginals = crf.decode(scores), crf.marginals(scores)
    assert crf.cuda().decode(scores.cuda()) == paths
    torch.testing.assert_close(crf.marginals(scores.cuda()), marginals.cuda())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_autocast(name, scores, device):
    loss, layer = make_loss(name, device), torch.nn.Linear(4, 4, device=device)
    with torch.autocast(device, torch.bfloat16):
        outputs = layer(scores.to(device))
        value = loss(outputs)
    value.backward()
    assert outputs.dtype == torch.bfloat16
    torch.testing.assert_close(value, loss(outputs.float()))
    assert layer.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(name, scores, mode):
    loss = make_loss(name)
    wanted, _ = with_gradient(loss, scores)
    with mode():
        value = loss(scores.clone().requires_grad_())
    assert not value.requires_grad
    torch.testing.assert_close(value, wanted)


@pytest.mark.parametrize("name", ["crf", "crf by sequence", "ctc", "log_partition"])
def test_a_backward_pass_can_be_repeated_but_not_differentiated(name, scores):
    value = make_loss(name)(scores.requires_grad_())
    first, second = (torch.autograd.grad(value, scores, retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(value, scores, create_graph=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_compile_captures_the_whole_graph(name, scores):
    torch.compiler.reset()
    loss = make_loss(name)
    compiled = torch.compile(lambda x: loss(2 * x), fullgraph=True, backend="aot_eager")
    wanted = with_gradient(lambda x: loss(2 * x), scores)
    torch.testing.assert_close(with_gradient(compiled, scores), wanted)
    with torch.no_grad():
        torch.testing.assert_close(compiled(scores), wanted[0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_compiled_tagger_takes_batches_of_any_size(batch_first):
    torch.compiler.reset()
    crf = elmark.torch.CRF(4, batch_first)

    def run(x, tags):
        return crf(x, tags), crf.marginals(x)

    compiled = torch.compile(run, fullgraph=True, dynamic=True, backend="aot_eager")
    decode = torch.compile(crf.decode, backend="aot_eager")
    for shape in [(5, 3), (2, 7), (1, 6)]:
        x, tags = torch.randn(*shape, 4), torch.randint(4, shape)
        torch.testing.assert_close(compiled(x, tags), run(x, tags))
        assert decode(x) == crf.decode(x)
        arguments = [None if a is None else a.detach() for a in crf._arguments(x, None, tags)]
        torch.library.opcheck(  # the compiler relies on the strides that tracing gave
            torch.ops.elmark.graph_gradient, (*arguments, None, None), test_utils="test_faketensor"
        )


@pytest.mark.parametrize("batch_first", [False, True])
def test_emissions_are_read_in_place(batch_first):
    crf, emissions = elmark.torch.CRF(40, batch_first), torch.randn(50, 60, 40)
    tags, mask = torch.zeros(50, 60, dtype=torch.int64), torch.ones(50, 60).bool()
    mask[-1, -1] = False
    peak = peak_bytes(lambda: crf(emissions, tags, mask))
    assert peak < 1.3 * emissions.nbytes  # the gradient alone


def test_elmark_alone_does_not_load_torch():
    code = "import elmark, sys; elmark.trellis.Graph; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
