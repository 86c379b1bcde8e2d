"""The setup cache: a scratch disk that holds a repository's git objects and dependencies, and no code.

inputs      the files that decide what setup installs
layers      which of a run's VMs start from the layer, and what happens if it lets one down
obtaining   finds the layer for a base, or has it made
making      runs setup in a VM of its own, and keeps the disk

The guest's `sifting` decides what stays on the disk.
"""
