"""Replaces the exponential decay of equation 8 with a power law."""

import dhgeep

graph, _ = dhgeep.datasets.simulate(1000)
model = dhgeep.DHGEEP(dim=32, epochs=3)
power_law = dhgeep.HawkesIntensity(
    len(graph.metapaths), model.settings.edges, decay=lambda delta, age: (1 + age) ** -delta
)
model.fit(graph, intensity=power_law)
print(model.predict("writes/^writes", "a0", top=3, scorer="distance"))
