"""Files that ship with the package: kernels, presets and pictures."""
