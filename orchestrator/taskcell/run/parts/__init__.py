"""A run's submodules and LFS content: `supply` has them for each commit, and `script` moves them in and out
of a guest. `taskcell.delivery.parts` fetches them, and `scrutiny.missing` judges what is missing.
"""
