"""The HDF5 dataset format: its manifest, writer and reader."""
