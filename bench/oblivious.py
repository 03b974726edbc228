"""What the oblivious ops cost on the first card, beside forms whose addresses depend on the secrets."""

from collections.abc import Callable

import torch
from timing import measure, require_close

import stile


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def compare(label: str, oblivious: Callable[[], torch.Tensor], leaky: Callable[[], torch.Tensor]) -> None:
    def private(_: int) -> torch.Tensor:
        with stile.Context(private_mode=True):
            return oblivious()

    require_close(private(0), leaky(), 0.02)
    times = measure({"oblivious": private, "leaky": lambda _: leaky()}, 1, slice_ms=10, rounds=3)
    print(f"| {label} | {times['oblivious']:.0f} | {times['leaky']:.1f} |", flush=True)


def lookup(tokens: int, rows: int, width: int) -> None:
    table, ids = normal(rows, width), torch.randint(rows, (tokens,), device="cuda")
    label = f"{tokens} ids in {rows} x {width}"
    compare(label, lambda: stile.embedding(table, ids, oblivious=True), lambda: stile.embedding(table, ids))


def routing(tokens: int, k: int, experts: int, width: int) -> None:
    """The leaky forms are gathers, and are given the slots for nothing."""
    x, capacity = normal(tokens, width), -(-5 * tokens * k // (4 * experts))
    weights, choices = normal(tokens, experts).softmax(1).topk(k)
    batch, slots = stile.route_to_experts(x, choices, experts=experts, capacity=capacity)
    owners = torch.full((experts * capacity,), -1, device="cuda")
    owners[slots[slots >= 0].long()] = (slots >= 0).nonzero()[:, 0]
    label = f"{tokens} tokens of {width}, {k} of {experts} experts, capacity {capacity}"
    compare(
        f"route {label}",
        lambda: stile.route_to_experts(x, choices, experts=experts, capacity=capacity)[0],
        lambda: stile.embedding(x, owners.view(experts, capacity)),
    )
    compare(
        f"combine {label}",
        lambda: stile.combine_from_experts(batch, slots, weights),
        lambda: torch.bmm(weights[:, None], stile.embedding(batch.flatten(0, 1), slots))[:, 0],
    )


def main() -> None:
    print("| bfloat16 | oblivious, us | leaky, us |\n|---|---|---|")
    for tokens in (1, 16, 512, 4096):
        lookup(tokens, 128256, 4096)
    lookup(512, 30522, 768)
    for tokens in (16, 4096):
        routing(tokens, 2, 8, 4096)
    routing(4096, 8, 64, 2048)


if __name__ == "__main__":
    main()
