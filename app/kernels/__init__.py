"""The loops over elements: CuPy launchers and their CPU counterparts."""
