"""What the studies return and what `save` writes: one module for each study. Start at `base`.

A study fills in the numbers and the codes. `sim.api` then adds the sentences, such as `verdict`.
"""
