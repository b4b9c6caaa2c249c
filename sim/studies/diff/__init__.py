"""Two bills and their difference. Start at `study`.

`pairing` chooses the two `sides`, each of which is simulated or `saved`.
"""
