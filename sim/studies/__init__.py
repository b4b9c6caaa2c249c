"""The questions that ttlsim answers. Each composes `sim.analysis`, and returns numbers.

Start at `compare/study.py`. A study imports only those before it in the `STUDY_ORDER` of
`tests/test_architecture.py`.
"""
