"""The mechanisms that every study shares. Start at `recommend`, which composes the rest.

loading                               options to a source
source, scenario_source, log_source   the traffic, which comes in `slices`
sampling                              sample sizes, and the assignment of replicates
period                                the time that a log observed, and its weight in a month
hourly_load                           the load by hour, for samples of the busiest one
candidates, search                    the policies to run
policy_run, counterfactual            one policy on one slice, reconciled with a log's bill
baseline, calibration                 a log under its billed policy, and how its bills depart
stray_misses, outside_traffic, shares the two kinds of departure, as shares with bounds
evaluation, pricing, cost_table       what every policy costs
single_ttl, rate_scaling              the fast paths for many TTLs and many rates
misses, miss_rules                    why tokens were not read
selection, recommendation             the winner, and whether its lead is significant
components                            several scenarios side by side
"""
