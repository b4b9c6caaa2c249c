"""From a Workload and a policy to tokens by billing class. Start at `simulate`.

reuse_index, gaps             when each part of each prompt was last used
plan, prewarm, custom_policy  the breakpoints and pings that a policy sends
cache, simpy_model            the SimPy model, which defines the behavior
kernel, ttl_curve             the same in numpy, for one policy or for every TTL at once
segments                      what happened to each cache entry of each request
analytic, renewal             closed forms, which check both engines
rate_limits, throttled_model  the SimPy model with token buckets and retries
"""
