"""Peak load, rate limits and the largest scale that they allow. Start at `study`.

pools                     which requests share rate limits, and which tier a load requires
offered_load              the requests and pings that a policy sends to each pool
load_statistics           their peaks, percentiles and curves
cold_restart, occupancy   the load after the cache is emptied, and the tokens in the cache
throttling                rejections, retries and delays under the limits
max_scale, probes         the search for the largest scale, on small samples
spend_limit               the scale at which the bill reaches the tier's cap
reserved                  the units of provisioned throughput for the busiest minute
"""
