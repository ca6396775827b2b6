"""What the front ends show: state, pictures, rows and sentences. Nothing here imports Qt."""
