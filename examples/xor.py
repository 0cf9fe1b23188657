"""XOR is not linearly separable, so a perceptron fails on it. One hidden layer makes it separable."""

import numpy as np

from netlet import SGD, Dense, Network, Perceptron

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = X[:, 0] & X[:, 1], X[:, 0] ^ X[:, 1]

print(f"Perceptron on AND: {Perceptron().fit(X, AND).score(X, AND):.0%}")
print(f"Perceptron on XOR: {Perceptron().fit(X, XOR).score(X, XOR):.0%}")

net = Network([Dense(4, "tanh"), Dense(1, "sigmoid")], input_shape=2, random_state=0)
net.fit(X, XOR, optimizer=SGD(0.5), batch_size=1, epochs=2000)
print(f"One hidden layer on XOR: {np.mean(net.predict(X)[:, 0].round() == XOR):.0%}")

activations = net.activations(X)[0]
accuracy = Perceptron().fit(activations, XOR).score(activations, XOR)
print(f"Perceptron on the hidden activations: {accuracy:.0%}")
print(activations.round(2))
