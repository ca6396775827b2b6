"""Examples to open: a float model, its int8 version and images, built on first use."""

from quantscope.demo.catalogue import DEFAULT_DEMO, DEMOS, Demo, build_demo

__all__ = ["DEFAULT_DEMO", "DEMOS", "Demo", "build_demo"]
