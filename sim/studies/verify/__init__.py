"""`verify`: whether a change of policy took effect, and what it saved.

`study` composes the rest: `sources` splits the log at the change, `rollout` finds the old and the
intended rule of each later request, and `shortfalls` explains a saving that did not come.
"""
