"""Times sampling and judging apart and together, with a local stand-in for a judge that takes a second a call.

python experiments/speed/served_judge.py
"""

import argparse
import json
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from harness import prompt_text

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.engine import Engine
from socialjax.engine.requests import Completion, Request
from socialjax.judges import Case, Dimension, Rubric, ServerJudge
from socialjax.model.policy import PolicySettings, load_policy
from socialjax.runtime.http import asking_ahead
from socialjax.runtime.mesh import make_mesh
from socialjax.runtime.server import Server

RUBRIC = Rubric("quality", "Rate the reply.", (Dimension("quality", "Is it good?", 0, 1),))
SAMPLES = 8


class SlowJudge(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(1)
        self.send_response(200)
        self.end_headers()
        choice = {"message": {"content": '{"quality": 1}'}, "finish_reason": "stop"}
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_: object) -> None:
        """It would print each request."""


def case_of(completion: Completion) -> Case:
    return {"reply": str(completion.tokens)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--longest", type=int, default=160, help="answers have from a tenth of this to all of it")
    parser.add_argument("--concurrency", type=int, default=4)
    parser.add_argument("--micro_batch", type=int, nargs="+", default=[0], help="groups sampled at a time")
    args = parser.parse_args()
    policy = load_policy(args.model, PolicySettings("float32"), make_mesh())
    limits = np.random.default_rng(0).integers(args.longest // 10, args.longest + 1, (args.prompts, SAMPLES)).tolist()
    texts = [prompt_text(index, 128, policy.chat.tokenizer) for index in range(args.prompts)]
    requests = [Request(policy.chat.encode(text), (text,), limits=own) for text, own in zip(texts, limits, strict=True)]
    server = ThreadingHTTPServer(("127.0.0.1", 0), SlowJudge)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = Server("slow", f"http://127.0.0.1:{server.server_port}/v1", concurrency=args.concurrency)

    def sample(micro_batch: int, on_end: Callable[[int, Completion], None] | None = None) -> list[Case]:
        settings = SamplerSettings(args.longest, micro_batch=micro_batch)
        groups = Engine(policy.model, policy.variables, ()).stream(requests, settings, SAMPLES, on_end=on_end)
        return [case_of(completion) for _, group in groups for completion in group]

    def step(micro_batch: int, ahead: bool) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as folder, asking_ahead():
            judge, start = ServerJudge(address.open(Path(folder))), time.perf_counter()
            cases = sample(micro_batch, lambda _, ended: judge.start(RUBRIC, [case_of(ended)] if ahead else []))
            sampled = time.perf_counter()
            assert (judge.score(RUBRIC, cases) == 1).all()
            return sampled - start, time.perf_counter() - sampled

    for micro_batch in args.micro_batch:
        sample(micro_batch)  # compiles
        (sampling, judging), together = step(micro_batch, ahead=False), sum(step(micro_batch, ahead=True))
        print(f"micro_batch {micro_batch}: sampling {sampling:.1f} s, judging {judging:.1f} s, both {together:.1f} s")


if __name__ == "__main__":
    main()
