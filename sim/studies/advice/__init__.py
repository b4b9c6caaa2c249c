"""How a prompt could be laid out better, and what a client sends to run a policy.

Start at `study`, which simulates each of the `changes` as a `variant` of the same requests.
`compaction` changes the requests themselves, so its saving is stated apart.
"""
