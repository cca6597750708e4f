"""The CRF and the CTC loss, each with its backward pass. Run ``python -m benchmarks.graphs``.

Needs torch and pytorch-crf. Everything is float32, on one thread unless --threads says otherwise.
"""

import argparse
from collections.abc import Callable

import torch
import torchcrf
from torch import Tensor

import elmark
import elmark.torch
from benchmarks.harness import Table, best_time, machine

Loss = Callable[[], Tensor]


def race(table: Table, label: str, ours: Loss, theirs: Loss, leaves: list[Tensor]) -> None:
    """Check that two losses and their gradients agree, and print their times."""

    def step(loss: Loss) -> list[Tensor]:
        for leaf in leaves:
            leaf.grad = None
        value = loss()
        value.backward()
        return [value.detach(), *(leaf.grad for leaf in leaves)]

    for got, wanted in zip(step(ours), step(theirs), strict=True):
        torch.testing.assert_close(got, wanted, rtol=0, atol=5e-3 * wanted.abs().max().item())
    peer, own = best_time(lambda: step(theirs), 5), best_time(lambda: step(ours), 9)
    table.row(label, 1e3 * peer, 1e3 * own, f"{peer / own:.{int(peer < 10 * own)}f}x")


def crf(
    table: Table,
    n_sequences: int,
    n_steps: int,
    n_tags: int,
    *,
    trained: bool = False,
    reduction: str = "sum",
) -> None:
    """Race a CRF. A trained one has ragged sequences, sure emissions and uneven transitions."""
    ours, theirs = elmark.torch.CRF(n_tags), torchcrf.CRF(n_tags)
    emissions = torch.randn(n_steps, n_sequences, n_tags)
    mask = torch.ones(n_steps, n_sequences, dtype=torch.bool)
    tags = torch.randint(n_tags, (n_steps, n_sequences))
    if trained:
        torch.nn.init.normal_(ours.transitions, std=2)
        emissions = 3 * emissions + 10 * torch.nn.functional.one_hot(tags, n_tags)
        mask = torch.arange(n_steps)[:, None] < torch.linspace(n_steps, 4, n_sequences)
    theirs.load_state_dict(dict(ours.named_parameters()), assign=True)
    factors = torch.rand(n_sequences)

    def loss(layer: torch.nn.Module) -> Tensor:
        log_likelihood = layer(emissions, tags, mask, reduction)
        return -(log_likelihood @ factors if reduction == "none" else log_likelihood)

    label = f"CRF, {n_sequences} x {n_steps}, {n_tags} tags"
    label += ", trained" * trained + ", weighted" * (reduction == "none")
    leaves = [emissions.requires_grad_(), *ours.parameters()]
    race(table, label, lambda: loss(ours), lambda: loss(theirs), leaves)


def ctc(
    table: Table,
    n_sequences: int,
    n_frames: int,
    n_labels: int,
    n_classes: int,
    *,
    trained: bool = False,
) -> None:
    """Race the CTC loss. A trained model is sure of the blank, but for a peak at each label."""
    logits = torch.randn(n_frames, n_sequences, n_classes)
    targets = torch.randint(1, n_classes, (n_sequences, n_labels))
    if trained:
        path = torch.zeros(n_frames, n_sequences, dtype=torch.int64)
        path[torch.arange(n_labels) * n_frames // n_labels] = targets.T
        logits = 2 * logits + 15 * torch.nn.functional.one_hot(path, n_classes)
    log_probs = logits.log_softmax(2).requires_grad_()
    lengths = torch.full((n_sequences,), n_frames), torch.full((n_sequences,), n_labels)
    race(
        table,
        f"CTC, {n_sequences} x {n_frames}, {n_labels} labels of {n_classes}"
        + ", trained" * trained,
        lambda: elmark.torch.ctc_loss(log_probs, targets, *lengths),
        lambda: torch.nn.functional.ctc_loss(log_probs, targets, *lengths),
        [log_probs],
    )


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    torch.set_num_threads(threads)
    elmark.set_num_threads(threads)
    torch.manual_seed(0)
    print(machine(["torch", "pytorch-crf"]))
    table = Table("Loss and gradient", "Peer, ms", "elmark, ms", "Ratio", first_width=44)
    for n_tags in (9, 17, 50):
        crf(table, 32, 128, n_tags)
    crf(table, 32, 128, 17, trained=True)
    crf(table, 32, 128, 17, trained=True, reduction="none")
    crf(table, 1, 20, 9)
    crf(table, 8, 512, 120, trained=True)
    ctc(table, 32, 500, 100, 32)
    ctc(table, 32, 500, 100, 32, trained=True)
    ctc(table, 8, 250, 40, 5000, trained=True)
    ctc(table, 1, 50, 10, 32)
    ctc(table, 1, 20, 3, 10)


if __name__ == "__main__":
    main()
