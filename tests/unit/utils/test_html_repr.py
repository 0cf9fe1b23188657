import numpy as np

from netlet import Dense, Network, Perceptron


def test_network_html_lists_layers():
    html = Network([Dense(5, "tanh")], 3)._repr_html_()
    assert "<td>Dense tanh</td><td>5</td><td>20</td>" in html


def test_fitted_estimator_html_escapes_class_labels():
    model = Perceptron()
    assert "Classes" not in model._repr_mimebundle_()["text/html"].partition("<style")[0]
    html = model.fit(np.eye(2), ["<script>", "b"])._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;, b" in html.partition("<style")[0]
