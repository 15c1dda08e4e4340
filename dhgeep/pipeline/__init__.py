"""The steps behind the model's verbs: fit, update and predict."""
