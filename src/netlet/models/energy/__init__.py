"""The energy models: Hopfield networks, Boltzmann machines, RBMs and deep belief networks."""
