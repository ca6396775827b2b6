"""Reading ONNX Runtime's record of the kernels that it ran."""

import re
from typing import NamedTuple

from quantscope.runtimes.providers import label_of

# The runtime does not escape node names, so its trace is not always valid JSON.
_EVENT = re.compile(r'^\{"cat" *: *"', re.MULTILINE)
_NAME = re.compile(r'"name" *: *"(.*?)(_kernel_time)?", *"args"', re.DOTALL)
_FIELD = re.compile(r'"(dur|op_name|provider)" *: *"?([\w.]+)')


class Kernel(NamedTuple):
    """A node after fusion. On a GPU, `seconds` is the time for which the host was held up."""

    name: str
    op_type: str
    provider: str
    seconds: float


def kernels_by_run(trace: str) -> list[list[Kernel]]:
    runs: list[list[Kernel]] = [[]]
    for event in _EVENT.split(trace):
        name = _NAME.search(event)
        if name and name[2] and event.startswith("Node"):
            fields = dict(_FIELD.findall(event))
            op_type, provider = fields.get("op_name", ""), label_of(fields.get("provider", ""))
            runs[-1].append(Kernel(name[1], op_type, provider, int(fields["dur"]) / 1e6))
        elif name and name[1] == "model_run":
            runs.append([])
    return runs[:-1]
