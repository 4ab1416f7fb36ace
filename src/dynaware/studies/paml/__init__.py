"""The figures of Abachi, Ghavamzadeh and Farahmand (2020), "Policy-Aware Model Learning"."""
