"""From scores to ranks to metrics, and the scorers that need no training of their own."""
