"""Who links next: a learned ranker over time-decayed path counts, and its explanations."""
