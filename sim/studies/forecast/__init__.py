"""A level of traffic for each month of growth. Start at `study`.

growth   the scale of each month
series   each workload's levels at those scales
months   a level as a month of one workload, and the total of several
limits   the budget, the spend cap and the rate limits that a month exceeds
total    the range of the sum of the months
"""
