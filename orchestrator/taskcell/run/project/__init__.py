"""What a repository says of itself, in taskcell.yaml and devcontainer.json at a task's base commit.

`file` and `devcontainer` read the two, `requests` decides what is granted, and `merging` lays them under the
submitted task. That happens once, at submission, so the stored task is all that a run has to know.
"""
