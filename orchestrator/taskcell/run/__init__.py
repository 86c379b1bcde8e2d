"""One run, from a pinned base to a sealed bundle. Start reading at `lifecycle`.

The steps gather `Findings`; `verdict` judges them with no I/O; `ending` signs and seals. A step that
cannot go on raises `RunFailure`, whose reason joins the findings, so every path ends in a bundle.

`project`, `images`, `parts` and `caching` make what a VM starts with. `lineage` and `attempts` build a
run on the bundles of others.

`guests` starts and furnishes each VM. `oversight` holds the policy, and can stop the run.
"""
