"""What compare.py measures: the rows of its table, and their targets."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Setup:
    """Rows with one setup share one loading of the model."""

    model: str
    mix: str = "q4_k_m"
    variant: str = ""  # "portable" turns Hopper-only code off; "cpu" serves the CPU device.
    relayed: bool = False  # Through slow_link.
    logits: str = "exact"  # As `outboard run --logits` takes it.


@dataclass(frozen=True)
class Job:
    """Rows with one setup and job share one run."""

    kind: str = "speed"  # Or "traffic", "memory", "soak" or "accuracy".
    prompt: int = 512
    generate: int = 128
    depth: int = 0
    streams: int = 1
    vary: bool = False
    link: tuple[float, float] = (0, 0)  # Round trip in ms, and Mbit/s or 0 for no limit.


@dataclass(frozen=True)
class Target:
    bound: float
    peer: str | None = None  # With a peer the bound is a ratio to its figure.
    at_most: bool = False

    def met(self, value: float) -> bool:
        return value <= self.bound if self.at_most else value >= self.bound

    def __str__(self) -> str:
        sign = "<=" if self.at_most else ">="
        return f"{sign} {self.bound:g}" + (f"x {self.peer}" if self.peer else "")


@dataclass(frozen=True)
class Row:
    group: str
    title: str
    setup: Setup
    job: Job
    figure: str
    peers: tuple[str, ...]
    targets: list[Target] = field(default_factory=list)


FIGURES = {
    "generate_tok_s": "generate, tok/s",
    "prompt_tok_s": "prompt of 512, tok/s",
    "round_trips": "round trips a token",
    "kb_up": "kB up a token",
    "kb_down": "kB down a token",
    "memory_mib": "peak device memory, MiB",
    "server_growth_mib": "server's resident memory, MiB gained in the second half",
    "client_growth_mib": "client's resident memory, MiB gained in the second half",
    "gpu_growth_mib": "device memory, MiB gained in the second half",
    "prompt_error": "error of prompt logits against the CPU's",
    "generate_error": "error of generated logits against the CPU's",
}
GENERATE, PROMPT = "generate_tok_s", "prompt_tok_s"
SOAK_GRAPHS = 10_000


def make_rows() -> list[Row]:
    rows: list[Row] = []

    def add(
        group: str,
        title: str,
        setup: Setup,
        job: Job,
        peers: tuple[str, ...],
        figures: dict[str, list[Target]],
    ) -> None:
        rows.extend(Row(group, title, setup, job, f, peers, t) for f, t in figures.items())

    def faster(ratio: float, peer: str = "gpu") -> list[Target]:
        return [Target(ratio, peer)]

    large, gpu, rpc = Setup("llama-8b"), ("gpu",), ("rpc",)
    plain, steps = Job(), Job(prompt=0, generate=64)

    # First in its setup, so that the peak is that of loading and one plain context.
    small_enough = {"memory_mib": [Target(1.1, "gpu", at_most=True)]}
    add("memory", "", large, Job("memory", generate=8), gpu, small_enough)
    headline = {GENERATE: faster(1.4) + faster(1, "rpc"), PROMPT: faster(1.7) + faster(1, "rpc")}
    add("main", "", large, plain, gpu + rpc, headline)
    add("depth", "depth 8192", large, replace(steps, depth=8192), gpu, {GENERATE: faster(1.3)})
    batched = replace(steps, streams=16)
    add("streams", "16 streams", large, batched, gpu, {GENERATE: faster(1.25)})
    changing = replace(batched, vary=True)
    add("vary", "1 to 16 streams, changing", large, changing, gpu, {GENERATE: faster(1)})
    close = [Target(2, "gpu", at_most=True)]
    errors = {"prompt_error": close, "generate_error": close}
    accuracy = Job("accuracy", prompt=128, generate=8)
    add("accuracy", "", large, accuracy, gpu, errors)

    portable = Setup("llama-8b", variant="portable")
    both = {GENERATE: faster(1.1), PROMPT: faster(1.1)}
    add("portable", "Hopper-only code off", portable, plain, gpu, both)
    add("q8", "", Setup("llama-8b", "q8_0"), plain, gpu, {GENERATE: faster(1.15), PROMPT: []})
    add("1b", "", Setup("llama-1b"), plain, gpu, {GENERATE: faster(1), PROMPT: []})
    add("qwen", "", Setup("qwen2-7b"), plain, gpu, {GENERATE: [], PROMPT: []})
    ahead = {GENERATE: faster(1.2), PROMPT: faster(1.2)}
    for group, model in (("moe", "qwen3-30b-a3b"), ("gemma", "gemma3-12b")):
        add(group, "", Setup(model), plain, gpu, ahead)
        add(f"{group}-accuracy", "", Setup(model), accuracy, gpu, errors)

    relayed = Setup("llama-8b", relayed=True)
    traffic = {
        "round_trips": [Target(1, at_most=True)],
        "kb_up": [Target(32, at_most=True)],
        "kb_down": [],
    }
    for depth in (0, 8192):
        job = Job("traffic", prompt=0, generate=32, depth=depth)
        add("traffic", f"depth {depth}", relayed, job, rpc, traffic)
    wired, wireless = Job(generate=32, link=(0.5, 1000)), Job(generate=16, link=(5, 200))
    add(
        "links", "1 Gbit/s, 0.5 ms", relayed, wired, rpc, {GENERATE: faster(1.3, "rpc"), PROMPT: []}
    )
    add("links", "200 Mbit/s, 5 ms", relayed, wireless, rpc, {GENERATE: [], PROMPT: []})
    halves, top = replace(relayed, logits="f16"), replace(relayed, logits="top:256")
    add("links", "1 Gbit/s, 0.5 ms, f16", halves, wired, rpc, {GENERATE: []})
    add("links", "200 Mbit/s, 5 ms, f16", halves, wireless, rpc, {GENERATE: []})
    wired_plain = replace(plain, link=wired.link)
    add("links", "1 Gbit/s, 0.5 ms, top:256", top, wired_plain, gpu, {GENERATE: faster(1)})
    add("links", "200 Mbit/s, 5 ms, top:256", top, wireless, rpc, {GENERATE: []})

    # A leak of a kilobyte a graph would exceed this bound.
    flat = [Target(4, at_most=True)]
    growth = {f"{part}_growth_mib": flat for part in ("server", "client", "gpu")}
    add("soak", f"{SOAK_GRAPHS:,} graphs of varying shape", Setup("tiny"), Job("soak"), (), growth)

    level = {GENERATE: faster(0.9, "cpu"), PROMPT: faster(0.9, "cpu")}
    add("cpu", "CPU device", Setup("llama-1b", variant="cpu"), Job(generate=32), ("cpu",), level)
    return rows


ROWS = make_rows()
GROUPS = list(dict.fromkeys(row.group for row in ROWS))
