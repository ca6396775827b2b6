"""See where a vision model's numbers go wrong in int8, in fp16 or on a GPU."""

import os

# ONNX Runtime reads this once, as it is imported, and otherwise reports to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
