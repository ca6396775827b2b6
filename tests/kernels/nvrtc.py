"""Compiling kernels as CuPy would, with no driver, and reading the compiler's report."""

import re
from typing import NamedTuple

from quantscope.kernels import launch


class Compiled(NamedTuple):
    ptx: str
    report: str

    def figures(self, label):
        """Each number that precedes this label in the report."""
        return [int(number) for number in re.findall(rf"(\d+) {label}", self.report)]


def compile_kernels(nvrtc, file, expressions, architecture):
    _, program = nvrtc.nvrtcCreateProgram(launch.source(file).encode(), file.encode(), 0, [], [])
    for expression in expressions:
        nvrtc.nvrtcAddNameExpression(program, expression.encode())
    options = [*launch.OPTIONS, f"-arch={architecture}", "--ptxas-options=-v", "-ftz=true"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])

    def read(get_size, get):
        text = b" " * get_size(program)[1]
        get(program, text)
        return text.decode()

    report = read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, report
    ptx = read(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    nvrtc.nvrtcDestroyProgram(program)
    return Compiled(ptx, report)
