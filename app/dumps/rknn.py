"""Rockchip's accuracy analysis. Its tensors are text or .npy; this module names them."""

import re
from pathlib import Path

from quantscope.dumps.parsing import matched_lines

NAME_MAP = "RKNN's map_name_to_file.txt"
SIDES = ("golden", "simulator", "runtime")
ANALYSIS = (
    "is RKNN's error_analysis.txt, which holds similarities but no values or scales. "
    "Open the folder simulator or golden beside it."
)
NAME_MAP_ALONE = (
    "is RKNN's map_name_to_file.txt, which names the files of a snapshot and holds no values or "
    "scales. Open the folder simulator or golden beside it."
)


def read_name_map(path: Path) -> dict[str, str]:
    """Tensor names by file name, without its suffix."""
    lines = matched_lines(path, r"(.*\S)\s+(\S+)\.(?:txt|npy)", "a name and a file")
    return {line[2]: line[1] for line in lines}


def model_name(name: str, names: set[str]) -> str:
    """Without the compiler's _int8, unless the snapshot has the plain tensor too."""
    plain = re.sub(r"_(?:int8|int16|float16)$", "", name)
    return name if plain in names else plain
