"""From a run's findings to a sealed bundle, and a delivery if one is due.

`conclusion` signs the verdict, delivers and seals, in that order, so a `pull_request` can quote what was
signed. `recovery` does the same for a run that could not, and `acceptance` delivers an unproven change on a
person's word. All three deliver through `delivering`.
"""
