"""Times PyTorch's side of the op benchmark. It reads the lines that weft_ops prints, and prints its own for each.

ops_peer.py SECONDS DEVICE
"""

import json
import math
import sys
from typing import Any

import torch
from peer import Step, median_ms
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric import utils

SECONDS, DEVICE = float(sys.argv[1]), torch.device(sys.argv[2])
torch.set_default_device(DEVICE)
torch.backends.cudnn.allow_tf32 = False
NODES = 10_000
EDGES = torch.randint(NODES, (2, 100_000))
ADJACENCY = utils.to_torch_csr_tensor(EDGES.flip(0), size=NODES)
if DEVICE.type == "cpu":
    torch.set_default_device(None)  # the mode that it sets would slow each call


class GraphGRU(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(pyg.GCNConv(width, 3 * width, cached=True) for _ in range(2))

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        of_x, of_h = (conv(each, ADJACENCY).chunk(3, 1) for conv, each in zip(self.convolutions, (x, h), strict=True))
        reset, update = (of_x[0] + of_h[0]).sigmoid(), (of_x[1] + of_h[1]).sigmoid()
        return torch.lerp((of_x[2] + reset * of_h[2]).tanh(), h, update)


class GraphNetwork(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge, self.node = nn.Linear(3 * width, width), nn.Linear(2 * width, width)

    def forward(self, x: Tensor, e: Tensor) -> Tensor:
        messages = self.edge(torch.cat([e, x.index_select(0, EDGES[0]), x.index_select(0, EDGES[1])], 1))
        return self.node(torch.cat([utils.scatter(messages, EDGES[1], 0, NODES), x], 1))


NAMES = vars(torch) | {"F": nn.functional, "pyg": pyg, "utils": utils, "scatter": utils.scatter}
NAMES |= {"nodes": NODES, "edges": EDGES, "adjacency": ADJACENCY, "GraphGRU": GraphGRU, "GraphNetwork": GraphNetwork}


def timed(case: dict[str, Any]) -> dict[str, float]:
    inputs = [eval(text, NAMES) for text in case["inputs"]]
    layer = eval(case["layer"], NAMES)
    call = eval(f"lambda layer, a=None, b=None, c=None: {case['torch']}", NAMES)
    with torch.no_grad():
        y = call(layer, *inputs)
        # The sides draw their own inputs, so a size that depends on the values differs a little.
        if not all(math.isclose(*sizes, rel_tol=0.03) for sizes in zip(y.shape, case["shape"], strict=True)):
            raise SystemExit(f"{case['torch']} has shape {list(y.shape)}, but {case['call']} has {case['shape']}")
        times = {"forward": median_ms(lambda: call(layer, *inputs), DEVICE, SECONDS)}
    if "both" in case:
        sources = [x.requires_grad_() for x in inputs if x.is_floating_point()]
        sources += layer.parameters() if layer is not None else []
        cotangent = torch.randn(y.shape, dtype=y.dtype)
        both_ways: Step = lambda: torch.autograd.grad(call(layer, *inputs), sources, cotangent)  # noqa: E731
        if call(layer, *inputs).requires_grad:
            times["both"] = median_ms(both_ways, DEVICE, SECONDS)
    return times


for line in sys.stdin:
    print(json.dumps(timed(json.loads(line))), flush=True)
