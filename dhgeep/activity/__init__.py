"""How much and when: activity, growth and waiting times, fitted for the horizon that is asked."""
