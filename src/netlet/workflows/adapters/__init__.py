"""For each model type, a `ModelTrainer` and a `Predictor`. `netlet.store.registry` names them."""
