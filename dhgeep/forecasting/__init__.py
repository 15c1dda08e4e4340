"""The forecaster: history excites each candidate, and a small network weighs the evidence."""
