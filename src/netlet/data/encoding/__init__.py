"""Encode typed table columns as numeric features. Encoders are fitted in training and saved."""
