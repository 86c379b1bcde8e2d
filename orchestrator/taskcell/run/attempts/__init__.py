"""`--attempts`: the run that has no agent, and decides among those that had one.

`entrant` reads an attempt's verified bundle, `ranking` orders the attempts and says why, and `deciding` takes
the best one's change and checks it afresh. `fleet.scheduling.succession` schedules them all.
"""
